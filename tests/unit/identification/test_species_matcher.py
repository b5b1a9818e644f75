"""The species similarity, its calibration, and the shipped encoder on synthetic species."""

import numpy as np
import pytest

from station.config.schema import Config
from station.identification.features import SongFeatures
from station.identification.identifier import SongIdentifier
from station.identification.library import Library
from station.identification.species_matcher import (
    SPECIES_MATCHER_PARAMETERS,
    OpenSetCalibration,
    SpeciesMatcherParameters,
    compute_species_similarities,
    join_embeddings,
)
from station_tools.synthesis.species import generate_species, synthesize_species_song
from support.songs import BAND_HZ

CALIBRATION = OpenSetCalibration(threshold=0.4, scale=0.1, curvature=1)


def synthesize_songs(species_seed, count):
    rng = np.random.default_rng([species_seed, 99])
    species = generate_species(rng)
    songs = [np.pad(synthesize_species_song(species, 2, rng), 8000) for _ in range(count)]
    return [song + rng.normal(0, 0.01, len(song)).astype(np.float32) for song in songs]


@pytest.fixture(scope="module")
def identifier():
    with Library(None) as library:
        library.enroll_examples(
            "species", [(str(seed), song) for seed in range(10) for song in synthesize_songs(seed, 2)]
        )
        yield SongIdentifier(Config(), library)


def test_new_birds_of_enrolled_species_are_named_and_other_species_are_not(identifier):
    matches = {
        seed: [identifier.identify_song(song).species for song in synthesize_songs(seed, 5)[2:]]
        for seed in range(20)
    }
    known = [(match, str(seed)) for seed in range(10) for match in matches[seed]]
    assert np.mean([match.nearest == name for match, name in known]) >= 0.75
    assert np.mean([match.name == name for match, name in known]) >= 0.45
    assert np.mean([match.name not in (name, None) for match, name in known]) <= 0.1
    assert np.mean([match.name is None for seed in range(10, 20) for match in matches[seed]]) >= 0.8


def test_stored_features_give_the_same_species_as_the_audio(identifier):
    song = synthesize_songs(3, 3)[2]
    features = SongFeatures.from_bytes(SongFeatures.from_audio(song, BAND_HZ).to_bytes())
    assert identifier.identify_features(features, None).species == identifier.identify_song(song).species


@pytest.mark.parametrize("noise_level", [0, 0.1])
def test_silence_and_noise_are_unnamed(identifier, noise_level):
    waveform = np.random.default_rng(1).normal(0, noise_level, 88_200).astype(np.float32)
    assert identifier.identify_song(waveform).species.name is None


def test_the_log_odds_are_those_of_a_softmax_with_an_unknown_class():
    assert CALIBRATION.compute_log_odds(np.array([0.6])) == pytest.approx(4)
    assert CALIBRATION.compute_log_odds(np.array([0.4, 0.6])) == pytest.approx(4 - np.log(2))


def test_a_song_that_fits_two_species_equally_is_unnamed():
    assert SPECIES_MATCHER_PARAMETERS.calibration.compute_log_odds(np.array([0.95, 0.95])) < 0


def test_the_similarity_blends_the_nearest_and_the_mean_example():
    parameters = SpeciesMatcherParameters(nearest_example_weight=0.25)
    axes = np.eye(3)
    similarities = compute_species_similarities(
        [axes[:2], axes[2:], 0 * axes], axes[0], parameters=parameters
    )
    np.testing.assert_allclose(similarities, [0.25 + 0.75 / 2**0.5, 0, 0])


def test_each_part_of_the_joint_embedding_has_its_energy_fraction():
    rng = np.random.default_rng(1)
    joint = join_embeddings(rng.normal(size=4), rng.random(5), rng.normal(500, 3, 6))
    energies = [np.sum(part**2) for part in np.split(joint, [4, 10])]
    np.testing.assert_allclose(energies, SPECIES_MATCHER_PARAMETERS.birdnet_energy_fractions)


def test_birdnet_scores_fade_where_it_detects_nothing():
    rng = np.random.default_rng(1)
    joint = join_embeddings(rng.normal(size=4), rng.random(5), rng.normal(-10, 1, 6))
    assert np.sum(joint[4:10] ** 2) < 0.01
