"""The HOG descriptor: its orientation and frequency axes, and what its covariances add."""

import numpy as np
import pytest

from station.identification.features import BAND_COUNT
from station.identification.hog import HogParameters, compute_hog_descriptor

FINEST_SCALE = HogParameters(histogram_scale_count=1)
HISTOGRAM_SHAPE = (8, 14)


def draw_notes(*notes):
    """Return a level with a Gaussian ridge for each (start frame, centre band, bands per frame)."""
    frames, bands = np.mgrid[:192, :BAND_COUNT].astype(np.float32)
    level = np.zeros_like(frames)
    for start_frame, centre_band, slope in notes:
        offsets = frames - start_frame - 16
        level += 6 * np.exp(-((bands - centre_band - slope * offsets) ** 2) / 8 - offsets**2 / 100)
    return level


def compute_parts(*notes):
    """Return the finest scale's histogram of energies, and its covariances."""
    descriptor = compute_hog_descriptor(draw_notes(*notes), parameters=FINEST_SCALE)
    histogram, covariances = np.split(descriptor, [np.prod(HISTOGRAM_SHAPE)])
    return histogram.reshape(HISTOGRAM_SHAPE) ** 2, covariances / 2**0.5


def test_each_of_the_ten_parts_has_unit_norm():
    assert np.sum(compute_hog_descriptor(draw_notes((20, 30, 1))) ** 2) == pytest.approx(10, abs=1e-3)


@pytest.mark.parametrize(("slope", "orientation"), [(0, 4), (1, 6), (-1, 2)])
def test_the_dominant_orientation_is_perpendicular_to_the_contour(slope, orientation):
    histogram, _ = compute_parts((20, 30, slope))
    assert histogram.sum(axis=1).argmax() == orientation


@pytest.mark.parametrize("filter_index", [7, 11])
def test_a_tone_is_the_maximum_of_its_frequency_filter(filter_index):
    histogram, _ = compute_parts((20, np.geomspace(6.25, 56.25, 14)[filter_index] - 1.25, 0))
    assert histogram.sum(axis=0).argmax() == filter_index


def test_only_the_covariances_tell_two_voices_from_alternating_notes():
    together = compute_parts((20, 15, 0), (20, 40, 0))
    alternating = compute_parts((20, 15, 0), (120, 40, 0))
    np.testing.assert_allclose(together[0], alternating[0], atol=1e-3)
    assert together[1] @ alternating[1] < 0.9
