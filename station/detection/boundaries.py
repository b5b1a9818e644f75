"""A song's start and end: a loud core, extended by softer notes unless those are the chorus around it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from station.core.arrays import FloatArray, IntArray
from station.detection.sound_classifier import STEP_S


@dataclass(frozen=True, kw_only=True)
class BoundaryParameters:
    """Tuned on rendered scenes and the real recordings of docs/measurements.md. Ranges are below the peak."""

    min_step_power: float = 3.0  # over the noise floor, summed over a step's bins
    max_gap_s: float = 0.6  # in the core; a longer gap separates two songs
    core_range_db: float = 14.0
    isolated_range_db: float = 30.0  # replaces `core_range_db` if the core is then short:
    max_isolated_s: float = 2.6

    # The core is extended in stages. A stage that would add much has reached other birds, and ends it.
    onset_ranges_db: tuple[float, ...] = (18, 24, 30, 40, 50)
    decay_ranges_db: tuple[float, ...] = (18, 24, 30)  # anything softer may be reverberation
    max_soft_gap_s: float = 0.25
    max_extension_s: float = 0.6


BOUNDARY_PARAMETERS = BoundaryParameters()


def find_boundaries(
    powers: FloatArray,
    opening_powers: FloatArray,
    peak_step: int,
    max_duration_s: float,
    *,
    parameters: BoundaryParameters = BOUNDARY_PARAMETERS,
) -> slice:
    """Return the steps of the song around `peak_step`. Only one without a gap exceeds `max_duration_s`.

    Args:
        powers: Shape (steps,), above `min_step_power` at `peak_step`.
        opening_powers: In place of `powers` before the core.
    """
    core_powers: list[float] = powers.tolist()

    def compute_threshold(step_powers: list[float], range_db: float) -> float:
        return max(parameters.min_step_power, step_powers[peak_step] * math.pow(10, -range_db / 10))

    def extend_edge(step_powers: list[float], edge: int, direction: int, ranges_db: Sequence[float]) -> int:
        for range_db in ranges_db:
            threshold = compute_threshold(step_powers, range_db)
            new_edge = _find_run_end(step_powers, threshold, edge, direction, parameters.max_soft_gap_s)
            if abs(new_edge - edge) * STEP_S > parameters.max_extension_s:
                break
            edge = new_edge
        return edge

    for range_db in (parameters.isolated_range_db, parameters.core_range_db):
        threshold = compute_threshold(core_powers, range_db)
        first = _find_run_end(core_powers, threshold, peak_step, -1, parameters.max_gap_s)
        last = _find_run_end(core_powers, threshold, peak_step, 1, parameters.max_gap_s)
        core = slice(first, last + 1)
        if (core.stop - core.start) * STEP_S > max_duration_s:
            core = _split_run(first + np.flatnonzero(powers[core] > threshold), peak_step, max_duration_s)
        if (core.stop - core.start) * STEP_S <= parameters.max_isolated_s:
            break
    start = extend_edge(opening_powers.tolist(), core.start, -1, parameters.onset_ranges_db)
    stop = extend_edge(core_powers, core.stop - 1, 1, parameters.decay_ranges_db) + 1
    return slice(start, stop) if (stop - start) * STEP_S <= max_duration_s else core


def _find_run_end(powers: list[float], threshold: float, step: int, direction: int, max_gap_s: float) -> int:
    """Return the farthest step above `threshold` that is reached from `step` without a longer gap."""
    max_distance = int(max_gap_s / STEP_S) + 1
    for next_step in range(step + direction, len(powers) if direction > 0 else -1, direction):
        if abs(next_step - step) > max_distance:
            break
        if powers[next_step] > threshold:
            step = next_step
    return step


def _split_run(active_steps: IntArray, seed_step: int, max_duration_s: float) -> slice:
    """Split at the longest gap until the part with `seed_step` is short enough or has no gap."""
    while True:
        distances = np.diff(active_steps)
        is_too_long = (active_steps[-1] + 1 - active_steps[0]) * STEP_S > max_duration_s
        if not is_too_long or distances.max(initial=1) == 1:
            return slice(int(active_steps[0]), int(active_steps[-1]) + 1)
        earlier, later = np.split(active_steps, [distances.argmax() + 1])
        active_steps = earlier if seed_step <= earlier[-1] else later
