"""Clustering songs in hindsight, and selecting a theme's examples."""

import random
from functools import cache

import numpy as np
import pytest

from station.identification.encoder import SiameseEncoder
from station.identification.features import SongFeatures
from station.identification.reclustering import ReclusteringParameters, cluster_songs, select_examples
from station.identification.template import Template
from support.songs import BAND_HZ, synthesize_random_sweeps

THEMES = [[f"{theme}/{song}" for song in range(count)] for theme, count in enumerate((12, 5, 3, 2))]
SONG_IDS = [*(song_id for theme in THEMES for song_id in theme), "20/0", "21/0", "22/0"]
get_encoder = cache(SiameseEncoder)


@cache
def load_template(song_id):
    """An id is the seeds of the theme and of the noise."""
    theme_seed, noise_seed = map(int, song_id.split("/"))
    waveform = synthesize_random_sweeps(theme_seed, noise_seed=100 * theme_seed + noise_seed)
    return Template.from_features(SongFeatures.from_audio(waveform, BAND_HZ), get_encoder())


@pytest.mark.parametrize("batch_size", [1, 4, 250])
def test_the_themes_are_found_in_any_order_and_single_songs_form_none(batch_size):
    parameters = ReclusteringParameters(batch_size=batch_size)
    clusters = cluster_songs(SONG_IDS, load_template, parameters=parameters)
    assert list(map(set, clusters)) == list(map(set, THEMES))
    shuffled_ids = random.Random(0).sample(SONG_IDS, len(SONG_IDS))
    assert cluster_songs(shuffled_ids, load_template, parameters=parameters) == clusters


def test_a_recording_of_two_themes_does_not_join_them():
    both = np.concatenate([synthesize_random_sweeps(0), synthesize_random_sweeps(1)])
    templates = {song_id: load_template(song_id) for song_id in THEMES[0] + THEMES[1]}
    templates["both"] = Template.from_features(SongFeatures.from_audio(both, BAND_HZ), get_encoder())
    clusters = cluster_songs(templates, templates.get)
    assert [set(cluster) - {"both"} for cluster in clusters] == [set(THEMES[0]), set(THEMES[1])]


def test_the_smallest_clusters_are_dropped_above_the_limit():
    clusters = cluster_songs(SONG_IDS, load_template, parameters=ReclusteringParameters(max_cluster_count=2))
    assert list(map(set, clusters)) == list(map(set, THEMES[:2]))


def test_songs_without_a_template_are_left_out():
    assert cluster_songs(SONG_IDS, lambda _: None) == []


def test_neither_an_outlier_nor_a_redundant_song_becomes_an_example():
    (index,) = select_examples([load_template(song_id) for song_id in ("1/0", "0/0", "0/0", "0/0")])
    assert index > 0
