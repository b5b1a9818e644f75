"""Mappings of values to a fixed range or norm."""

from typing import TypeVar

import numpy as np

from station.core.arrays import FloatArray

ValueT = TypeVar("ValueT", float, FloatArray)

NORM_EPSILON = 1e-12


def compute_logistic(log_odds: ValueT) -> ValueT:
    """Convert log odds, which may be infinite, to probabilities."""
    probabilities: ValueT = 0.5 + np.tanh(log_odds / 2) / 2
    return probabilities


def scale_to_energy(values: FloatArray, energy: float) -> FloatArray:
    """Return `values` scaled so that their squares sum to `energy`, unless all are zero."""
    gain: float = energy**0.5 / (np.linalg.norm(values) + NORM_EPSILON)
    return values * gain
