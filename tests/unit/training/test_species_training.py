"""The species encoder's training set and its discriminant projection."""

import numpy as np

from station.core.constants import SAMPLE_RATE_HZ
from station_tools.training.species_data import Recording, Sources, generate_task_groups
from station_tools.training.species_network import fit_projection
from support.songs import BAND_HZ, synthesize_sweeps


def test_the_first_discriminant_is_the_feature_that_separates_species():
    rng = np.random.default_rng(1)
    descriptors = rng.normal(size=(2000, 3, 200))
    descriptors[..., 0] *= 3  # varies most, but only within a species
    descriptors[..., 7] += 2 * rng.normal(size=(2000, 1)) + 5
    kernel, bias = fit_projection(descriptors.astype(np.float16), np.ones(2000))
    assert abs(kernel[7, 0]) > 0.97 * np.linalg.norm(kernel[:, 0])
    np.testing.assert_allclose((descriptors @ kernel + bias).mean(axis=(0, 1)), 0, atol=0.01)


def test_excerpts_of_a_long_recording_contain_its_song():
    rng = np.random.default_rng(1)
    waveform = rng.normal(0, 1e-3, 20 * SAMPLE_RATE_HZ).astype(np.float32)
    song = synthesize_sweeps([(3000, 6000)] * 3)
    waveform[600_000 : 600_000 + len(song)] += song
    recording = Recording.from_audio(waveform)
    assert all(recording.draw_excerpt(1, rng).max() > 0.2 for _ in range(20))


def test_real_groups_of_one_species_share_a_class_however_short_its_songs():
    songs = {"a": [synthesize_sweeps([(3000, 6000)])], "b": [np.ones(10, np.float32)]}
    sources = Sources.from_songs(songs, BAND_HZ, real_fraction=0.7, unaltered_fraction=1)
    descriptors, classes = generate_task_groups(sources, np.random.default_rng(1))
    assert descriptors.shape[:2] == (16, 3)
    assert np.isfinite(descriptors).all()
    assert len(set(classes[classes >= 0])) == 2
