"""The Python API, and the examples of its page in the manual."""

import pickle
import re
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile
import soxr

import station
from station.core.constants import SAMPLE_RATE_HZ
from support.commands import REPOSITORY_ROOT
from support.events import make_bout, write_events, write_store
from support.pipeline import make_config
from support.scenes import (
    PERCHES_M,
    SURVEYED_ARRAY,
    generate_song,
    record_scene,
    record_three_birds,
    write_audio,
)

CONFIG = make_config()


def compute_error_m(position, position_m):
    return np.hypot(position.x - position_m[0], position.y - position_m[1])


def test_the_examples_of_the_manual_run(tmp_path, monkeypatch, config, recording, library):
    for number, channel in enumerate(record_three_birds(), 1):
        write_audio(tmp_path / f"ZOOM0001/ZOOM0001_Tr{number}.WAV", channel)
    write_store(tmp_path / "state", make_bout(0, (4, 2), "a") + make_bout(5, (-9, 9), "b"), clips=1)
    monkeypatch.chdir(tmp_path)
    page = (REPOSITORY_ROOT / "docs/python.md").read_text()
    analysis, arrays, cleaning, rejections, stored_results, corrections = re.findall(
        r"```python\n(.*?)```", page, re.DOTALL
    )
    names = {}

    exec(analysis, names)
    assert [event.theme.name for event in names["events"]] == ["theme 0", "theme 1", None]
    exec(arrays, names)
    assert compute_error_m(names["result"].position, PERCHES_M[0]) < 0.2
    assert names["labels"].theme.name == "theme 0"
    exec(cleaning, names)
    assert names["similarity"].shape == (3, 3)
    exec(rejections, names)
    assert all(sound.end_s - sound.start_s < 1 for sound in names["rejected"])
    exec(stored_results, names)
    assert names["table"]["individual"].value_counts().to_dict() == {"bird-1": 8, "bird-2": 8}
    assert len(names["waveform"]) == pytest.approx(len(generate_song(0)), abs=2)
    exec(corrections, names)
    assert [change.after for change in names["result"].changes] == ["visitor"]
    assert names["library"].find_entry("theme", "4a").example_ids
    names["library"].close()


def test_every_public_function_is_in_the_manual_and_has_a_docstring():
    page = (REPOSITORY_ROOT / "docs/python.md").read_text()
    functions = [name for name in station.__all__ if name.islower()]
    assert [name for name in functions if name not in page or not getattr(station, name).__doc__] == []
    assert all(getattr(station, name) for name in station.__all__)


@pytest.mark.parametrize(
    ("sample_rate_hz", "dtype"), [(44_100, "float64"), (48_000, "int16"), (48_000, "int32")]
)
def test_an_array_gives_the_events_of_its_file(tmp_path, sample_rate_hz, dtype):
    audio = soxr.resample(record_three_birds().T, SAMPLE_RATE_HZ, sample_rate_hz)
    path = write_audio(tmp_path / "field.wav", audio.T, sample_rate_hz)
    samples, _ = soundfile.read(path, dtype=dtype)
    samples.flags.writeable = False
    start = datetime(2027, 1, 4, 9, 0, 0, 123_456, UTC)
    from_file = list(station.analyze_recording(path, CONFIG, start=start))
    from_array = list(station.analyze_audio(samples, sample_rate_hz, CONFIG, start=start))
    assert len(from_file) == 3
    assert [replace(event, id="", source="", recording=None) for event in from_file] == [
        replace(event, id="", source="") for event in from_array
    ]


def test_the_configured_channels_are_selected_from_an_array_with_more():
    config = make_config(audio={"channels": [3, 4, 5, 6]})
    samples = np.pad(record_three_birds()[:, : 5 * SAMPLE_RATE_HZ], ((2, 0), (0, 0))).T
    (event,) = station.analyze_audio(samples, SAMPLE_RATE_HZ, config)
    assert (event.position.x, event.position.y) == pytest.approx(PERCHES_M[0][:2], abs=0.2)


def test_audio_channels_picks_the_channels_of_an_array():
    samples = np.pad(record_three_birds()[::-1], ((2, 0), (0, 0))).T
    config = make_config(audio={"channels": [6, 5, 4, 3]})
    result = station.localize_audio(samples[: 5 * SAMPLE_RATE_HZ], SAMPLE_RATE_HZ, config)
    assert compute_error_m(result.position, PERCHES_M[0]) < result.position.error_m < 0.3


def test_a_clip_of_noise_is_unlocated_with_its_reason():
    result = station.localize_audio(record_scene([], 2).T, SAMPLE_RATE_HZ, CONFIG)
    assert (result.position, result.unlocated) == (None, station.UnlocatedReason.TOO_FEW_CHANNELS)


def test_events_survive_json_and_pickle(tmp_path, recording):
    config = make_config(SURVEYED_ARRAY | {"origin": {"latitude": -34, "longitude": -58, "bearing_deg": 0}})
    events = list(station.analyze_recording(recording, config, start=datetime(2027, 1, 4, 9, tzinfo=UTC)))
    path = write_events(tmp_path / "songs.jsonl", [event.to_dict() for event in events])
    assert len(events) == 3
    assert pickle.loads(pickle.dumps(list(station.read_events(path)))) == events


def test_the_cleaned_audio_of_two_overlapping_songs_matches_each_singer():
    songs = [(2, 0.5 * generate_song(0), PERCHES_M[0]), (2.6, generate_song(1), PERCHES_M[2])]
    extracted = list(station.extract_songs(record_scene(songs, 7).T, CONFIG, sample_rate_hz=SAMPLE_RATE_HZ))
    waveforms = [waveform for _, waveform in extracted] + [generate_song(0, 1), generate_song(1, 1)]
    similarity = station.compute_similarity_matrix(waveforms)
    assert [
        compute_error_m(event.position, song[2]) < 0.3
        for (event, _), song in zip(extracted, songs, strict=True)
    ] == [True] * 2
    assert np.diag(similarity) == pytest.approx(1, abs=1e-4)
    assert min(similarity[0, 2], similarity[1, 3]) > 0.4 > 0.29 > max(similarity[0, 3], similarity[1, 2])


def test_identification_follows_changes_to_the_library(library):
    with station.open_library(library) as themes:
        assert station.identify_audio(generate_song(2), SAMPLE_RATE_HZ, themes).theme.name is None
        learned = station.identify_audio(generate_song(2), SAMPLE_RATE_HZ, themes, learn=True).theme
        assert (learned.name, learned.new) == ("theme-1", True)
        assert station.identify_audio(generate_song(2, 1), SAMPLE_RATE_HZ, themes).theme.name == "theme-1"


def test_the_census_of_read_events_applies_the_corrections_also_to_a_subset(tmp_path):
    songs = make_bout(0, (4, 2), "a") + make_bout(5, (-9, 9), "b")
    store = write_store(tmp_path / "state", songs)
    rows = "".join(f"{song['id']},Fence\n" for song in songs[:8])
    (store / "corrections.csv").write_text(f"song,individual\n{rows}")
    events = list(station.read_events(store))
    assert [bird.individual for bird in station.count_individuals(events)] == ["Fence", "bird-2"]
    assert [bird.individual for bird in station.count_individuals(events[:6])] == ["Fence"]


@pytest.mark.parametrize(
    ("samples", "sample_rate_hz", "cause"),
    [
        (np.zeros((4, 50_000)), 44_100, "transpose the array"),
        (np.zeros((50_000, 2)), 44_100, r"2 channel\(s\) for 4 microphones"),
        (np.zeros((50_000, 6)), 44_100, "set audio.channels"),
        (np.zeros((0, 4)), 44_100, "is not audio"),
        (np.zeros((50_000, 4), np.uint8), 44_100, "dtype uint8"),
        (np.full((50_000, 4), np.nan), 44_100, "NaN or infinite"),
        (np.zeros((50_000, 4)), 44.1, "give it in Hz"),
        ("field.wav", 44_100, "dtype <U9"),
    ],
)
def test_an_invalid_array_is_refused_at_the_call(samples, sample_rate_hz, cause):
    for function in (station.analyze_audio, station.localize_audio):
        with pytest.raises(station.InputError, match=cause):
            function(samples, sample_rate_hz=sample_rate_hz, config=CONFIG)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"config": station.Config()}, "has 4 channels, so the config .* was probably forgotten"),
        ({"start": datetime(2027, 1, 4)}, "has no time zone"),
        ({"time_zone": "Mars"}, "'Mars' is unknown"),
        ({"learn": True}, "needs a library"),
    ],
)
def test_invalid_options_are_refused_at_the_call(recording, options, cause):
    with pytest.raises(station.InputError, match=cause):
        station.analyze_recording(recording, **{"config": CONFIG} | options)


def test_identification_needs_something_to_identify_with():
    with pytest.raises(station.InputError, match="nothing to identify with"):
        station.identify_audio(generate_song(0), SAMPLE_RATE_HZ)
