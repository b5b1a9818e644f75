"""Nearest-theme search, near-duplicates, the open-set threshold and the cache key."""

import numpy as np
import pytest

from station.identification.encoder import EncoderParameters, SiameseEncoder
from station.identification.features import SongFeatures
from station.identification.library import Library
from station.identification.theme_matcher import ThemeMatcher
from support.songs import BAND_HZ, synthesize_random_sweeps, synthesize_sweeps


@pytest.fixture
def library():
    with Library(None) as library:
        library.enroll_examples("theme", [(str(seed), synthesize_random_sweeps(seed)) for seed in range(3)])
        yield library


def load_matcher(library, encoder=None):
    matcher = ThemeMatcher(library, encoder or SiameseEncoder(), BAND_HZ)
    matcher.load_themes(library.list_entries())
    return matcher


def enroll_duplicates(library, seeds):
    examples = [(f"copy of {seed}", synthesize_random_sweeps(seed, noise_seed=1)) for seed in seeds]
    library.enroll_examples("theme", examples)


def test_a_known_song_is_matched_and_an_unknown_one_is_rejected(library):
    matcher = load_matcher(library)
    known, unknown = (
        matcher.find_nearest_theme(SongFeatures.from_audio(waveform, BAND_HZ))
        for waveform in (synthesize_random_sweeps(1, noise_seed=1), synthesize_random_sweeps(7))
    )
    assert known.match.name == "1"
    assert known.similarity > 0.5
    assert unknown.match.name is None


def test_near_duplicates_are_reported_in_both_directions(library):
    enroll_duplicates(library, [1])
    duplicates = load_matcher(library).find_near_duplicates(library.list_entries())
    assert [(theme.name, other.name) for theme, other, _ in duplicates] == [
        ("1", "copy of 1"),
        ("copy of 1", "1"),
    ]


def test_the_open_set_threshold_is_recalibrated_when_the_enrolled_themes_change(library):
    matcher = load_matcher(library)
    assert matcher.open_set_threshold is None
    enroll_duplicates(library, range(3))
    matcher.load_themes(library.list_entries())
    assert matcher.open_set_threshold is not None
    assert matcher.open_set_threshold == load_matcher(library).open_set_threshold


def test_other_encoder_parameters_do_not_share_the_cached_embeddings(library):
    encoder = SiameseEncoder(parameters=EncoderParameters(network_energy_fraction=0.5))
    default_key = f"encoder {encoder.digest[:16]}, embedding 3, features 1, (1000.0, 10000.0)"
    load_matcher(library, encoder).save_embeddings()
    assert library.read_embedding(1, default_key) is None
    load_matcher(library).save_embeddings()
    assert library.read_embedding(1, default_key)


def match_waveform(library, waveform, band_hz=BAND_HZ):
    matcher = ThemeMatcher(library, SiameseEncoder(), band_hz)
    matcher.load_themes(library.list_entries())
    return matcher.find_nearest_theme(SongFeatures.from_audio(waveform, band_hz)).match


def test_a_cached_template_with_a_corrupt_descriptor_is_computed_again(library):
    matcher = load_matcher(library)
    cache_key, serialized = matcher.serialize_template(matcher.read_template(1))
    library.write_embeddings(cache_key, {1: np.float32("nan").tobytes() + serialized[4:]})
    assert load_matcher(library).read_template(1).to_bytes() == serialized


def add_noise(waveform, deviation, seed=0):
    return waveform + np.random.default_rng(seed).normal(0, deviation, len(waveform)).astype(np.float32)


def test_songs_that_share_only_their_loudest_note_do_not_match(library):
    def synthesize_song(theme_seed, noise_seed):
        note = synthesize_sweeps([(6000, 3000)], sweep_s=0.25)[11_025:22_050]
        trill = [0.05 * synthesize_random_sweeps(theme_seed + offset) for offset in (0, 100)]
        return add_noise(np.concatenate([note, *trill]), 2e-3, noise_seed)

    library.enroll_examples("theme", [("fence", synthesize_song(10, 0))])
    assert match_waveform(library, synthesize_song(10, 1)).name == "fence"
    assert match_waveform(library, synthesize_song(11, 1)).name is None


def test_a_call_without_fine_structure_is_ranked_by_its_spectrum():
    def synthesize_call(centre_hz, seed):
        spectrum = np.fft.rfft(np.random.default_rng(seed).normal(size=8820))
        gains = np.exp(-(((5 * np.arange(len(spectrum)) - centre_hz) / 1200) ** 2))
        return (0.1 * np.fft.irfft(spectrum * gains)).astype(np.float32)

    centres_hz = (4000, 4500, 5000)
    with Library(None) as library:
        library.enroll_examples("theme", [(str(hz), synthesize_call(hz, hz)) for hz in centres_hz])
        for hz in centres_hz:
            assert match_waveform(library, synthesize_call(hz, hz + 1)).nearest == str(hz)


def test_an_enrolled_theme_outranks_any_number_of_nearer_learned_ones(library):
    for noise_seed in range(1, 9):
        library.create_theme(synthesize_random_sweeps(5, noise_seed=noise_seed), max_unconfirmed_count=50)
    song = synthesize_random_sweeps(5, noise_seed=1)
    assert match_waveform(library, song).name == "theme-1"
    library.enroll_examples("theme", [("fence", add_noise(song, 0.02))])
    assert match_waveform(library, song).name == "fence"


def test_the_score_falls_with_noise_and_with_a_rival_theme(library):
    song = synthesize_random_sweeps(1, noise_seed=1)
    scores = [match_waveform(library, add_noise(song, deviation)).score for deviation in (0.003, 0.02, 0.08)]
    assert 0.995 > scores[0] > scores[1] > scores[2] > 0.5
    library.enroll_examples("theme", [("copy", synthesize_random_sweeps(1, noise_seed=2))])
    assert 0.5 <= match_waveform(library, song).score < 0.6


@pytest.mark.parametrize("duration_s", [0.1, 0.5, 3])
def test_noise_matches_no_theme(library, duration_s):
    for seed in range(3):
        assert match_waveform(library, add_noise(np.zeros(int(duration_s * 44_100)), 0.1, seed)).name is None


@pytest.mark.parametrize("band_hz", [(10_500.0, 14_000.0), (1000.0, 14_000.0), (100.0, 22_050.0)])
def test_songs_above_10_khz_are_told_apart_in_a_band_that_includes_them(band_hz):
    themes_hz = np.random.default_rng(0).uniform(11_000, 13_000, (3, 6, 2))
    with Library(None) as library:
        library.enroll_examples(
            "theme", [(str(index), synthesize_sweeps(themes_hz[index])) for index in (0, 1)]
        )
        matches = [match_waveform(library, synthesize_sweeps(hz, noise_seed=1), band_hz) for hz in themes_hz]
    assert [match.name for match in matches] == ["0", "1", None]
