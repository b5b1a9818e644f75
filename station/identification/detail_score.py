"""The second test of a match, for a set of themes that are near-duplicates of each other."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from station.core.arrays import FloatArray
from station.identification.similarity import compute_detail_similarity


@dataclass(frozen=True, kw_only=True)
class DetailParameters:
    """Tuned on the Yellowhammers of docs/measurements.md."""

    peak_snr_penalty: float = 0.014  # per step of peak SNR: a song with a high SNR must match better
    impostor_margin: float = 0.15  # of the threshold over the median impostor score
    ridge_impostor_margin: float = 0.11  # the same for ridges alone, as in a classifier
    min_impostor_count: int = 5  # fewer near-duplicates may be one theme under two names
    min_impostor_fraction: float = 0.25  # of the themes, for the test to apply to all of them


DETAIL_PARAMETERS = DetailParameters()


def compute_detail_score(
    query: FloatArray,
    template: FloatArray,
    peak_snr: int,
    *,
    parameters: DetailParameters = DETAIL_PARAMETERS,
) -> float:
    """Return `compute_detail_similarity`, less a penalty for the query's `peak_snr`."""
    return compute_detail_similarity(query, template) - parameters.peak_snr_penalty * peak_snr


def is_detail_test_needed(
    duplicate_count: int, theme_count: int, *, parameters: DetailParameters = DETAIL_PARAMETERS
) -> bool:
    """Return whether near-duplicate themes are so common that unknown songs may be near-duplicates too."""
    return duplicate_count >= max(
        parameters.min_impostor_count, parameters.min_impostor_fraction * theme_count
    )


def calibrate_detail_threshold(
    impostor_scores: Sequence[float],
    *,
    is_ridges: bool = False,
    parameters: DetailParameters = DETAIL_PARAMETERS,
) -> float:
    """Return the score that a match needs, given the scores of themes against their near-duplicates.

    The median is not affected by a few themes that were given two names.
    """
    margin = parameters.ridge_impostor_margin if is_ridges else parameters.impostor_margin
    return statistics.median(impostor_scores) + margin
