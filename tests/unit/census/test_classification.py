"""Extending labels to unlabelled songs."""

import numpy as np
import pytest

from station.census.classification import ClassifiedColumns, classify_songs
from station.census.observation import tabulate_observations
from support.songs import FENCE_M, WILLOW_M, make_observation, make_observations


def tabulate_songs(observations):
    songs = tabulate_observations(observations)
    return ClassifiedColumns(songs.x_m, songs.y_m, songs.error_m, songs.theme)


@pytest.mark.parametrize(
    ("position_m", "theme", "expected"),
    [(FENCE_M, None, 3), (WILLOW_M, "new", 7), (None, "a", 3), (None, "b", 7)],
)
def test_a_song_follows_the_label_of_its_position_or_theme(position_m, theme, expected):
    songs = [
        *make_observations(0, FENCE_M, "a"),
        *make_observations(0, WILLOW_M, "b"),
        make_observation(0, position_m, theme),
    ]
    given = [3] * 8 + [7] * 8
    labels, probabilities = classify_songs(tabulate_songs(songs), np.array([*given, -1]))
    assert labels.tolist() == [*given, expected]
    assert 0.9 < probabilities[-1] < 1


def test_one_song_labelled_apart_from_200_alike_attracts_nothing():
    positions_m = np.random.default_rng(1).normal(0, 1.5, (1000, 2))
    positions_m[0] = (3, 3)
    songs = tabulate_songs([make_observation(0, position_m) for position_m in positions_m.tolist()])
    labels, _ = classify_songs(songs, np.array([1] + [0] * 200 + [-1] * 799))
    assert np.flatnonzero(labels).tolist() == [0]
