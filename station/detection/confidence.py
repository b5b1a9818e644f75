"""A song's confidence: a logistic regression on statistics of its cells in a `SoundMap`."""

from dataclasses import dataclass

import numpy as np

from station.core.arrays import BoolArray, FloatArray
from station.detection.sound_classifier import SoundMap
from station.dsp.scaling import compute_logistic

EPSILON = 1e-4


@dataclass(frozen=True, kw_only=True)
class ConfidenceParameters:
    """Fitted to half of the annotated clips, bird-free clips and scenes of docs/measurements.md."""

    top_cell_count: int = 10
    context_steps: int = 20  # on either side of the song
    # Of the results of `compute_statistics`. A large sound leaves the classifier no reason for doubt,
    # so the same probabilities count less for it.
    weights: tuple[float, ...] = (0.61, -0.89, -0.5)
    bias: float = 1.4  # chosen for the balance of misses and false events at a confidence of 0.5


CONFIDENCE_PARAMETERS = ConfidenceParameters()


def compute_confidence(
    sound_map: SoundMap,
    powers: FloatArray,
    steps: slice,
    mask: BoolArray,
    *,
    parameters: ConfidenceParameters = CONFIDENCE_PARAMETERS,
) -> float:
    """Return the confidence, from 0 to 1, that the cells of `mask` are a bird."""
    log_odds = compute_statistics(sound_map, powers, steps, mask, parameters) @ parameters.weights
    return float(compute_logistic(log_odds + parameters.bias))


def compute_statistics(
    sound_map: SoundMap, powers: FloatArray, steps: slice, mask: BoolArray, parameters: ConfidenceParameters
) -> FloatArray:
    """Return the log odds of a bird and of another class, and the log of the number of cells.

    The first is of the song's most probable cells. The second is of all sound in its bands and its context,
    since a few cells of an insect or a frog often resemble a bird.
    """
    context = slice(max(0, steps.start - parameters.context_steps), steps.stop + parameters.context_steps)
    context_weights = np.log1p(powers[context]) * mask.any(axis=0)
    bird = np.sort(sound_map.bird_probabilities[mask])[-parameters.top_cell_count :].mean()
    non_bird = np.average(sound_map.non_bird_probabilities[context], weights=context_weights)
    log_odds = [_compute_log_odds(float(probability)) for probability in (bird, non_bird)]
    return np.array([*log_odds, np.log(mask.sum())])


def _compute_log_odds(probability: float) -> float:
    return float(np.log((probability + EPSILON) / (1 - probability + EPSILON)))
