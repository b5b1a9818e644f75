"""The overlap in time from which two analyses of a recording have found the same song."""

import numpy as np

from station.core.arrays import FloatArray

MIN_OVERLAP_FRACTION = 0.5  # of the shorter song

Interval = tuple[FloatArray | float, FloatArray | float]  # start and end in seconds; arrays are broadcast


def compute_matching_overlap_s(first: Interval, second: Interval) -> FloatArray:
    """Return the duration of the overlap, or 0 unless it exceeds MIN_OVERLAP_FRACTION."""
    overlap_s = np.minimum(first[1], second[1]) - np.maximum(first[0], second[0])
    shorter_s = np.minimum(first[1] - first[0], second[1] - second[0])
    return np.where(overlap_s > MIN_OVERLAP_FRACTION * shorter_s, overlap_s, 0)
