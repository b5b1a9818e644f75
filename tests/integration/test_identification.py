"""One-shot identification and learning of synthetic songs in a simulated habitat."""

import functools
from datetime import UTC, datetime

import numpy as np
import pytest

import station
from station.config.schema import Config, ModelsConfig
from station.core.constants import SAMPLE_RATE_HZ
from station.identification.birdnet import BirdNet
from station.identification.birdnet_labeller import BirdNetLabeller
from station.identification.identifier import SongIdentifier
from station.identification.learning import LearningParameters, learn_song
from station.identification.library import EntryStatus, Library
from station_tools.synthesis.random_themes import generate_random_theme, generate_similar_theme
from station_tools.synthesis.repertoire import generate_rendition
from station_tools.synthesis.syrinx import synthesize_song
from support.scenes import generate_song
from support.songs import find_birdnet_model, simulate_distant_recording


@pytest.fixture
def library(tmp_path):
    with Library(tmp_path, create=True) as library:
        yield library


def synthesize_random_song(seed, duration_s):
    return synthesize_song(generate_random_theme(np.random.default_rng(seed), duration_s))


def identify_distant_theme(identifier, waveform):
    return identifier.identify_song(simulate_distant_recording(waveform)).theme


def test_one_example_identifies_other_renditions_and_rejects_unknown_themes(library):
    library.enroll_examples("theme", [(str(number), generate_song(number)) for number in range(20)])
    identifier = SongIdentifier(Config(), library)
    known = [identify_distant_theme(identifier, generate_song(number, 1)) for number in range(20)]
    assert np.mean([match.name == str(number) for number, match in enumerate(known)]) >= 0.9
    unknown = [identify_distant_theme(identifier, synthesize_random_song(seed, 2)) for seed in range(20)]
    assert np.mean([match.name is None and match.score < 0.5 for match in unknown]) >= 0.9


def test_near_duplicate_themes_are_discriminated(library):
    rng = np.random.default_rng(5)
    themes = []
    for _ in range(8):
        theme = generate_random_theme(rng, 1.5)
        themes += [theme, generate_similar_theme(theme, rng)]
    examples = [synthesize_song(generate_rendition(theme, rng)) for theme in themes]
    queries = [synthesize_song(generate_rendition(theme, rng)) for theme in themes]
    library.enroll_examples("theme", [(str(number), example) for number, example in enumerate(examples)])
    identifier = SongIdentifier(Config(), library)
    matches = [identify_distant_theme(identifier, query) for query in queries]
    assert np.mean([match.nearest == str(number) for number, match in enumerate(matches)]) >= 0.9


def test_identification_is_invariant_to_the_background(library):
    backgrounds = [
        simulate_distant_recording(0.1 * synthesize_random_song(index + 1, 2), index) for index in (0, 1)
    ]

    def record_song(theme_number, rendition_number, background):
        return simulate_distant_recording(generate_song(theme_number, rendition_number)) + background

    library.enroll_examples(
        "theme", [("a", record_song(0, 0, backgrounds[0])), ("b", record_song(1, 0, backgrounds[1]))]
    )
    identifier = SongIdentifier(Config(), library)
    assert identifier.identify_song(record_song(0, 1, backgrounds[1])).theme.name == "a"
    assert identifier.identify_song(record_song(1, 1, backgrounds[0])).theme.name == "b"


def test_unconfirmed_themes_are_limited_and_their_names_are_not_reused(library, monkeypatch):
    parameters = LearningParameters(max_unconfirmed_count=3)
    monkeypatch.setattr(
        "station.identification.identifier.learn_song", functools.partial(learn_song, parameters=parameters)
    )
    identifier = SongIdentifier(Config(), library, learn=True)
    waveforms = [generate_song(0), generate_song(0, 1)]
    waveforms += [synthesize_random_song(seed, 1) for seed in range(10)]
    names = [identify_distant_theme(identifier, waveform).name for waveform in waveforms]
    assert names == [f"theme-{number}" for number in (1, *range(1, 12))]
    statuses = [entry.status for entry in library.list_entries()]
    assert statuses == [EntryStatus.LEARNED] + [EntryStatus.UNCONFIRMED] * 3


def test_a_learned_song_is_matched_without_decoding_its_example(library, monkeypatch):
    monkeypatch.setattr(library, "read_example", pytest.fail)
    assert identify_distant_theme(SongIdentifier(Config(), library, learn=True), generate_song(0)).new
    assert identify_distant_theme(SongIdentifier(Config(), library), generate_song(0, 1)).name == "theme-1"


def test_birdnet_runs_at_most_three_times_per_theme(library, monkeypatch):
    analyzed_waveforms = []
    analyze_waveform = BirdNet.analyze_waveform

    def record_call(birdnet, waveform):
        analyzed_waveforms.append(waveform)
        return analyze_waveform(birdnet, waveform)

    monkeypatch.setattr(BirdNet, "analyze_waveform", record_call)
    config = Config(models=ModelsConfig(birdnet=find_birdnet_model()))
    identifier = SongIdentifier(config, library, learn=True)
    matches = [identifier.identify_song(generate_song(0, number)).species for number in range(8)]
    assert 1 <= len(analyzed_waveforms) <= 3
    assert len(matches[-1].nearest.split()) == 2  # a binomial name


@pytest.mark.parametrize("start", [datetime(2027, 6, 10, 9, tzinfo=UTC), None])
def test_the_date_of_a_recording_selects_birdnets_species(monkeypatch, start):
    song_dates = []
    convert_logits_to_match = BirdNetLabeller.convert_logits_to_match

    def record_call(labeller, logits, song_date):
        song_dates.append(song_date)
        return convert_logits_to_match(labeller, logits, song_date)

    monkeypatch.setattr(BirdNetLabeller, "convert_logits_to_match", record_call)
    config = Config(models=ModelsConfig(birdnet=find_birdnet_model()))
    samples = simulate_distant_recording(generate_song(0))[:, None]
    list(station.analyze_audio(samples, SAMPLE_RATE_HZ, config, start=start))
    assert set(song_dates) == {start and start.date()}
