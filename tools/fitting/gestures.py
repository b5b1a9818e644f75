"""Fit the simplest adequate gesture to a note's pitch contour, by weighted least squares."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from scipy import ndimage

from station.core.arrays import FloatArray
from station_tools.fitting.notes import HOP_S, Note
from station_tools.synthesis.theme import PITCH_RANGE_HZ, Gesture, Syllable, compute_exponential_decay

TIME_DECIMALS = 4  # of the seconds in a theme file


@dataclass(frozen=True, kw_only=True)
class GestureFittingParameters:
    """Empirical settings of gesture fitting. An error is the amplitude-weighted RMS relative pitch error."""

    # A parametric gesture is accepted within either limit. The second is for noisy contours.
    max_error: float = 0.012
    max_error_ratio: float = 1.3  # to the error of the free gesture

    frames_per_pitch_point: int = 5  # of a free gesture
    pitch_point_count_range: tuple[int, int] = (3, 60)
    frames_per_loudness_point: int = 12
    loudness_point_count_range: tuple[int, int] = (3, 12)
    min_loudness_db: float = -60

    # The phase that a sinusoidal gesture spans is searched on a geometric grid.
    phase_span_count: int = 150
    min_phase_span_deg: int = 90
    max_phase_span_deg: int = 99_000  # within the limit of `Syllable.phase_deg`
    max_phase_step_deg: int = 45  # per frame; the grid always extends to at least one cycle


GESTURE_FITTING_PARAMETERS = GestureFittingParameters()


@dataclass(frozen=True, kw_only=True)
class _Candidate:
    """A parametric gesture, whose frequencies may be outside PITCH_RANGE_HZ."""

    gesture: Gesture
    hz: FloatArray
    phase_deg: tuple[float, float] = (0, 180)


def fit_syllable(
    note: Note, peak_db: float, *, parameters: GestureFittingParameters = GESTURE_FITTING_PARAMETERS
) -> Syllable:
    """Return a linear or exponential gesture if either fits, else a sinusoidal, else a free gesture.

    Args:
        peak_db: The level of `note.level_db` that becomes a loudness of 0 dB.
    """
    progress = np.linspace(0, 1, note.frame_count)
    free_syllable = _fit_free_gesture(note, peak_db, parameters)

    def compute_error(syllable: Syllable) -> float:
        relative_errors = syllable.compute_pitch_hz(progress) / note.pitch_hz - 1
        return float(np.average(relative_errors**2, weights=note.amplitudes) ** 0.5)

    max_error = max(parameters.max_error, parameters.max_error_ratio * compute_error(free_syllable))
    for candidates in (_fit_sweeps(note, progress), _fit_sinusoid(note, progress, parameters)):
        syllables = [
            replace(
                free_syllable,
                gesture=candidate.gesture,
                hz=round_to_integers(candidate.hz),
                phase_deg=candidate.phase_deg,
            )
            for candidate in candidates
            if PITCH_RANGE_HZ[0] <= min(candidate.hz) and max(candidate.hz) <= PITCH_RANGE_HZ[1]
        ]
        best_syllable = min(syllables, key=compute_error, default=None)
        if best_syllable is not None and compute_error(best_syllable) <= max_error:
            return best_syllable
    return free_syllable


def _fit_free_gesture(note: Note, peak_db: float, parameters: GestureFittingParameters) -> Syllable:
    pitch_hz = downsample_contour(
        note.pitch_hz, parameters.frames_per_pitch_point, parameters.pitch_point_count_range
    )
    loudness_db = downsample_contour(
        note.level_db - peak_db, parameters.frames_per_loudness_point, parameters.loudness_point_count_range
    )
    return Syllable(
        start_s=round(note.start_frame * HOP_S, TIME_DECIMALS),
        duration_s=round(note.frame_count * HOP_S, TIME_DECIMALS),
        gesture="free",
        hz=round_to_integers(pitch_hz),
        loudness_db=round_to_integers(loudness_db.clip(parameters.min_loudness_db, 0)),
    )


def _fit_sweeps(note: Note, progress: FloatArray) -> Iterator[_Candidate]:
    yield _Candidate(gesture="linear", hz=_solve_least_squares(note, [1 - progress, progress]))
    decay = compute_exponential_decay(progress)
    yield _Candidate(gesture="exponential", hz=_solve_least_squares(note, [decay, 1 - decay]))


def _fit_sinusoid(
    note: Note, progress: FloatArray, parameters: GestureFittingParameters
) -> Iterator[_Candidate]:
    """Yield the best sinusoid within PITCH_RANGE_HZ, if any. For each phase span, the problem is linear."""
    max_span_deg = np.clip(parameters.max_phase_step_deg * len(progress), 360, parameters.max_phase_span_deg)
    spans_deg = np.geomspace(parameters.min_phase_span_deg, max_span_deg, parameters.phase_span_count).round()
    phases = np.radians(spans_deg[:, None] * progress)
    bases = np.stack([np.ones_like(phases), np.sin(phases), np.cos(phases)], axis=1)
    weighted_bases = bases * note.amplitudes
    coefficients_hz = np.linalg.solve(weighted_bases @ bases.mT, weighted_bases @ note.pitch_hz[:, None])
    errors = ((coefficients_hz * bases).sum(axis=1) / note.pitch_hz - 1) ** 2 @ note.amplitudes
    centres_hz, sines_hz, cosines_hz = coefficients_hz[..., 0].T
    ranges_hz = centres_hz[:, None] + np.hypot(sines_hz, cosines_hz)[:, None] * [-1, 1]
    is_in_range = (ranges_hz[:, 0] >= PITCH_RANGE_HZ[0]) & (ranges_hz[:, 1] <= PITCH_RANGE_HZ[1])
    if is_in_range.any():
        best = np.where(is_in_range, errors, np.inf).argmin()
        start_phase_deg = round(np.degrees(np.arctan2(cosines_hz[best], sines_hz[best]))) % 360
        phase_deg = (start_phase_deg, start_phase_deg + int(spans_deg[best]))
        yield _Candidate(gesture="sinusoidal", hz=ranges_hz[best], phase_deg=phase_deg)


def _solve_least_squares(note: Note, basis: list[FloatArray]) -> FloatArray:
    """Return the coefficients of the basis functions, in Hz, with frames weighted by their amplitude."""
    root_weights = np.sqrt(note.amplitudes)
    design_matrix = (np.array(basis) * root_weights).T
    return np.asarray(np.linalg.lstsq(design_matrix, note.pitch_hz * root_weights)[0])


def downsample_contour(
    contour: FloatArray, frames_per_point: int, point_count_range: tuple[int, int]
) -> FloatArray:
    """Return evenly spaced points of a contour, after a moving average as wide as their spacing."""
    frame_count = len(contour)
    point_count = int(np.clip(frame_count / frames_per_point, *point_count_range))
    odd_window_frames = frame_count // point_count // 2 * 2 + 1
    smoothed = ndimage.uniform_filter1d(contour, odd_window_frames, mode="nearest")
    positions = np.linspace(0, frame_count - 1, point_count)
    return np.asarray(np.interp(positions, np.arange(frame_count), smoothed))


def round_to_integers(values: FloatArray) -> tuple[float, ...]:
    """Return values as they are written to a theme file."""
    return tuple(round(value) for value in values.tolist())
