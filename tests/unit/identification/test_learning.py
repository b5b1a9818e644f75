"""The rules by which a song creates, confirms or extends a theme."""

import numpy as np
import pytest

from station.core.events import Match
from station.detection.speech_screen import ScreenedAudio
from station.identification.features import SongFeatures
from station.identification.learning import LearningParameters, has_spectral_contrast, learn_song
from station.identification.library import CachedEmbedding, EntryStatus, Library
from station.identification.theme_matcher import NearestTheme
from support.songs import BAND_HZ, synthesize_random_sweeps

EMBEDDING = CachedEmbedding("key", b"embedding")


@pytest.fixture
def library():
    with Library(None) as library:
        yield library


def learn_waveform(library, waveform, similarity=None, first_similarity=None, **overrides):
    """Learn a song that matches the library's first theme with `similarity`, or no theme for None."""
    nearest = None
    if similarity is not None:
        theme = library.list_entries()[0]
        match = Match.from_log_odds(theme.name, similarity - 0.29)
        nearest = NearestTheme(
            theme=theme,
            similarity=similarity,
            first_example_similarity=first_similarity or similarity,
            match=match,
        )
    features = SongFeatures.from_audio(waveform, BAND_HZ)
    parameters = LearningParameters(**overrides)
    return learn_song(
        library, ScreenedAudio(waveform), features, nearest, lambda: EMBEDDING, parameters=parameters
    )


def summarize_entries(library):
    return [(entry.status, len(entry.example_ids)) for entry in library.list_entries()]


def generate_noise_burst():
    return np.random.default_rng(0).normal(size=20_000) * np.repeat([0.001, 0.1, 0.001, 0.001], 5000)


def test_sweeps_have_spectral_contrast_and_a_broadband_burst_has_none():
    assert has_spectral_contrast(SongFeatures.from_audio(synthesize_random_sweeps(0), BAND_HZ))
    assert not has_spectral_contrast(SongFeatures.from_audio(generate_noise_burst(), BAND_HZ))


def test_an_unknown_song_creates_an_unconfirmed_theme(library):
    match = learn_waveform(library, synthesize_random_sweeps(0))
    assert match == Match(name="theme-1", nearest="theme-1", score=1.0, new=True)
    assert learn_waveform(library, synthesize_random_sweeps(1), 0.1).name == "theme-2"
    assert summarize_entries(library) == [(EntryStatus.UNCONFIRMED, 1)] * 2


def test_noise_creates_no_theme(library):
    assert learn_waveform(library, generate_noise_burst()) is None
    assert library.list_entries() == []


def test_a_song_with_speech_is_never_stored(library, monkeypatch):
    learn_waveform(library, synthesize_random_sweeps(0))
    monkeypatch.setattr(ScreenedAudio, "contains_speech", True)
    assert learn_waveform(library, synthesize_random_sweeps(1), 0.1).name is None
    assert learn_waveform(library, synthesize_random_sweeps(1), 0.5).name == "theme-1"
    assert summarize_entries(library) == [(EntryStatus.LEARNED, 1)]


@pytest.mark.parametrize(("similarity", "example_count"), [(0.3, 1), (0.5, 2), (0.8, 1)])
def test_a_match_confirms_a_theme_and_is_stored_if_informative(library, similarity, example_count):
    learn_waveform(library, synthesize_random_sweeps(0))
    assert not learn_waveform(library, synthesize_random_sweeps(1), similarity).new
    assert summarize_entries(library) == [(EntryStatus.LEARNED, example_count)]


def test_a_learned_example_is_stored_with_its_embedding(library):
    learn_waveform(library, synthesize_random_sweeps(0))
    learn_waveform(library, synthesize_random_sweeps(1), 0.5)
    (theme,) = library.list_entries()
    assert [library.read_embedding(example_id, "key") for example_id in theme.example_ids] == [
        b"embedding"
    ] * 2


def test_a_song_that_matches_only_a_later_example_is_not_stored(library):
    learn_waveform(library, synthesize_random_sweeps(0))
    assert learn_waveform(library, synthesize_random_sweeps(1), 0.5, first_similarity=0.2).name == "theme-1"
    assert summarize_entries(library) == [(EntryStatus.LEARNED, 1)]


def test_a_new_theme_scores_lower_the_nearer_it_is_to_a_known_one(library):
    learn_waveform(library, synthesize_random_sweeps(0))
    distant = learn_waveform(library, synthesize_random_sweeps(1), 0.05)
    near = learn_waveform(library, synthesize_random_sweeps(2), 0.25)
    assert 0.5 < near.score < distant.score


def test_the_number_of_examples_is_limited(library):
    learn_waveform(library, synthesize_random_sweeps(0))
    for seed in (1, 2):
        learn_waveform(library, synthesize_random_sweeps(seed), 0.5, max_example_count=2)
    assert summarize_entries(library) == [(EntryStatus.LEARNED, 2)]


def test_an_enrolled_theme_is_not_changed(library):
    library.enroll_examples("theme", [("fence", synthesize_random_sweeps(0))])
    assert learn_waveform(library, synthesize_random_sweeps(1), 0.5).name == "fence"
    assert library.get_revision() == 1


def test_a_full_library_confirms_no_theme(library, monkeypatch):
    monkeypatch.setattr("station.identification.library.MAX_LEARNED_THEMES", 0)
    learn_waveform(library, synthesize_random_sweeps(0))
    assert learn_waveform(library, synthesize_random_sweeps(1), 0.5).name == "theme-1"
    assert summarize_entries(library) == [(EntryStatus.UNCONFIRMED, 1)]
