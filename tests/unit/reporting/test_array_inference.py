"""Recovering the microphones from the delays of located songs."""

import msgspec
import numpy as np
import pytest

from station.core.events import SongEvent
from station_tools.reporting.array_inference import estimate_microphones
from support.events import make_event

MICROPHONES_M = np.array([[107, 57, 0.3], [92, 55, 1.0], [94, 43, 0.3], [109, 41, 0.5]])


def make_songs(perch_count, rng):
    songs = []
    for source_m in np.repeat(rng.normal((100, 50, 1), (12, 12, 0), (perch_count, 3)), 4, axis=0):
        ranges_m = np.linalg.norm(MICROPHONES_M - source_m, axis=1) + rng.normal(0, 0.01, 4)
        east_m, north_m, _ = source_m - MICROPHONES_M.mean(axis=0)
        evidence = {"channels": [], "delay_errors_s": [], "residual_m": 0, "correlation": 1, "doubt": 0}
        event = make_event(
            0,
            source_m[:2].tolist(),
            evidence=evidence | {"delays_s": ((ranges_m - ranges_m.min()) / 343.2).tolist()},
            bearing={"degrees": float(np.degrees(np.arctan2(east_m, north_m)) % 360), "error_deg": 1},
        )
        songs.append(msgspec.convert(event, SongEvent))
    return songs


def test_six_perches_determine_the_microphones():
    estimate_m = np.array(estimate_microphones(make_songs(6, np.random.default_rng(1))))
    np.testing.assert_allclose(estimate_m[:, :2], MICROPHONES_M[:, :2], atol=0.3)


@pytest.mark.parametrize("perch_count", [0, 1, 2])
def test_too_few_perches_give_no_microphones(perch_count):
    assert estimate_microphones(make_songs(perch_count, np.random.default_rng(1))) == ()
