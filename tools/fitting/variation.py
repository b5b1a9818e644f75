"""Estimate a theme's variation from the aligned syllables of its renditions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from station.core.arrays import FloatArray
from station_tools.fitting.notes import HOP_S
from station_tools.synthesis.theme import MAX_RELATIVE_DEVIATION, Buzz, Syllable, Theme, Variation

# Two syllables can be aligned only within both limits.
MAX_PITCH_DISTANCE = 0.1  # mean absolute log ratio of their pitches
MAX_DURATION_RATIO = 2
PITCH_SAMPLE_GRID = (0.1, 0.9, 9)  # start, stop and count, in fractions of a syllable's duration

MAX_PERIODIC_BUZZ_NOISE = 0.7  # above this, the rate of a buzz is not measurable
RATIO_RANGE = (0.1, 10)  # ratios are clipped to this before their logarithm is taken
MAD_TO_STANDARD_DEVIATION = 1.48  # for a normal distribution
MIN_RELATIVE_DEVIATION = 0.002
DEVIATION_DECIMALS = 3

SyllablePair = tuple[Syllable, Syllable]


@dataclass(frozen=True, kw_only=True)
class _Alignment:
    score: float = 0.0
    pairs: tuple[SyllablePair, ...] = ()


def estimate_variation(theme: Theme, renditions: Sequence[Theme]) -> Variation:
    """Return the variation between a theme and its other renditions.

    A field that no aligned syllable measures retains its value in `theme.variation`.
    """
    ratios_by_field: dict[str, list[float]] = {}
    for rendition in renditions:
        for field, ratio in _measure_ratios(align_syllables(theme.syllables, rendition.syllables)):
            ratios_by_field.setdefault(field, []).append(ratio)
    deviations = {field: _estimate_deviation(ratios) for field, ratios in ratios_by_field.items()}
    return replace(theme.variation, **deviations)


def align_syllables(references: Sequence[Syllable], candidates: Sequence[Syllable]) -> Sequence[SyllablePair]:
    """Return the order-preserving pairs with the maximum similar duration, by dynamic programming."""
    reference_pitches_hz = np.array([_sample_pitch_hz(syllable) for syllable in references])
    candidate_pitches_hz = np.array([_sample_pitch_hz(syllable) for syllable in candidates])
    distances = np.abs(np.log(reference_pitches_hz[:, None] / candidate_pitches_hz)).mean(axis=2)

    previous_row = [_Alignment()] * (len(candidates) + 1)
    for reference, row_distances in zip(references, distances, strict=True):
        row = [_Alignment()]
        for column, candidate in enumerate(candidates):
            alignments = [previous_row[column + 1], row[column]]
            distance = row_distances[column]
            duration_ratio = reference.duration_s / candidate.duration_s
            if distance < MAX_PITCH_DISTANCE and 1 / MAX_DURATION_RATIO < duration_ratio < MAX_DURATION_RATIO:
                voiced_s = min(syllable.duration_s * syllable.repeats for syllable in (reference, candidate))
                prefix = previous_row[column]
                score = prefix.score + voiced_s * (1 - distance / MAX_PITCH_DISTANCE)
                alignments.append(_Alignment(score=score, pairs=(*prefix.pairs, (reference, candidate))))
            row.append(max(alignments, key=lambda alignment: alignment.score))
        previous_row = row
    return previous_row[-1].pairs


def _measure_ratios(pairs: Sequence[SyllablePair]) -> Iterator[tuple[str, float]]:
    """Yield a field name of `Variation` and a ratio of rendition to reference, for each measurement."""
    for index, (reference, syllable) in enumerate(pairs):
        yield "pitch", float(np.mean(_sample_pitch_hz(syllable) / _sample_pitch_hz(reference)))
        yield "duration", syllable.duration_s / reference.duration_s
        if min(reference.repeats, syllable.repeats) > 1:
            yield "repeats", syllable.repeats / reference.repeats
            yield "timing", syllable.period_s / reference.period_s
        if reference.buzz and syllable.buzz:
            yield from _measure_buzz_ratios(reference.buzz, syllable.buzz)
        if index == 0:
            continue
        previous_reference, previous_syllable = pairs[index - 1]
        if previous_reference.repeats == previous_syllable.repeats == 1:
            reference_interval_s = max(reference.start_s - previous_reference.start_s, HOP_S)
            yield "timing", (syllable.start_s - previous_syllable.start_s) / reference_interval_s


def _measure_buzz_ratios(reference: Buzz, buzz: Buzz) -> Iterator[tuple[str, float]]:
    if max(reference.noise, buzz.noise) < MAX_PERIODIC_BUZZ_NOISE:
        yield "buzz_rate", buzz.rate_hz / reference.rate_hz
    if any(reference.depth_hz) and any(buzz.depth_hz):
        yield "buzz_depth", float(np.mean(buzz.depth_hz) / np.mean(reference.depth_hz))


def _estimate_deviation(ratios: list[float]) -> float:
    """Return the relative standard deviation of one rendition, from ratios between two.

    The median absolute log ratio is robust to tracking errors. Both songs of a pair vary, hence sqrt(2).
    """
    median_log_ratio = np.median(np.abs(np.log(np.clip(ratios, *RATIO_RANGE))))
    deviation = MAD_TO_STANDARD_DEVIATION * median_log_ratio / 2**0.5
    clipped_deviation = float(np.clip(deviation, MIN_RELATIVE_DEVIATION, MAX_RELATIVE_DEVIATION))
    return round(clipped_deviation, DEVIATION_DECIMALS)


def _sample_pitch_hz(syllable: Syllable) -> FloatArray:
    return syllable.compute_pitch_hz(np.linspace(*PITCH_SAMPLE_GRID))
