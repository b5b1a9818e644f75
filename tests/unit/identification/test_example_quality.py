"""The warning of `enroll` about an example that is too poor to match."""

import numpy as np
import pytest

import station
from station.identification.library import Library
from support.songs import synthesize_random_sweeps, synthesize_sweeps


@pytest.mark.parametrize(
    ("waveform", "is_poor"),
    [
        (synthesize_random_sweeps(0), False),
        (synthesize_random_sweeps(0)[:22_000] / 3 + np.random.default_rng(0).normal(0, 0.15, 22_000), True),
        (synthesize_sweeps([(11_000, 13_000)] * 3), True),
    ],
    ids=["clear", "faint", "above the band"],
)
def test_a_poor_example_is_enrolled_with_a_warning(caplog, waveform, is_poor):
    with Library(None) as library:
        assert station.enroll_examples(library, {"fence": [waveform]}) == {"fence": 1}
    assert ("an example of fence: too poor to match" in caplog.text) == is_poor
