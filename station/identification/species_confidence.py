"""One confidence in a bird's species, gathered from the scores of its songs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from station.dsp.scaling import compute_logistic


@dataclass(frozen=True, kw_only=True)
class SpeciesConfidenceParameters:
    """The correlation was measured on the real recordings of docs/measurements.md."""

    song_correlation: float = 0.6  # of the log odds of two songs of one bird
    max_score: float = 0.99  # no single song is more certain than this
    min_unnamed_score: float = 0.25  # a faint song is only weak evidence against a species


SPECIES_CONFIDENCE_PARAMETERS = SpeciesConfidenceParameters()


def compute_species_confidence(
    species: str,
    songs: Iterable[tuple[str | None, float]],
    *,
    parameters: SpeciesConfidenceParameters = SPECIES_CONFIDENCE_PARAMETERS,
) -> float:
    """Return the confidence, from 0 to 1, that the singer of `songs` is of `species`; 0 without songs.

    A bird repeats its song from the same perches, so an error repeats too. The mean log odds of n songs
    therefore counts n / (1 + (n - 1) * song_correlation) times (Kish's effective sample size).

    Args:
        songs: Each song's species name, which is None if it was left unnamed, and its score.
    """
    log_odds = [_compute_song_log_odds(species, name, score, parameters) for name, score in songs]
    if not log_odds:
        return 0.0
    design_effect = 1 + (len(log_odds) - 1) * parameters.song_correlation
    return float(compute_logistic(math.fsum(log_odds) / design_effect))


def _compute_song_log_odds(
    species: str, name: str | None, score: float, parameters: SpeciesConfidenceParameters
) -> float:
    if name is None:
        probability = min(0.5, max(parameters.min_unnamed_score, score))
    else:
        named_probability = min(parameters.max_score, max(0.5, score))
        probability = named_probability if name == species else 1 - named_probability
    return math.log(probability / (1 - probability))
