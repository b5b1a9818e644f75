"""`analyze_recording(store=...)`: each recording is stored once and whole, whatever happens in between."""

import itertools
import shutil
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace as replace_section

import station
from station.core.constants import SAMPLE_RATE_HZ
from station.core.database import quarantine_database
from station.core.errors import InputError
from station.core.events import SongEvent
from station.identification.library import Library
from station.ingestion import recording_store
from station.ingestion.staging import StagedRecording
from station.storage.clip_store import ClipStore
from station.storage.directory_lock import acquire_directory_lock
from station.storage.event_store import EventStore
from station.storage.recording_index import RecordingIndex
from station.storage.records import Run
from station.storage.salvage import salvage_directory
from support.recorder_files import write_bwf
from support.scenes import record_three_birds, synthesize_speech, write_audio

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released/3421b8f"


def cut_audio(start_s, end_s):
    """The scene has a song of another bird at 2, 6 and 10 s."""
    return record_three_birds()[:, int(start_s * SAMPLE_RATE_HZ) : int(end_s * SAMPLE_RATE_HZ)]


def analyze(path, config, store, **options):
    return list(station.analyze_recording(path, config, store=store, **options))


def read_store(directory):
    with EventStore(directory) as store, closing(ClipStore(directory)) as clips:
        return {
            "songs": store.list_values(SongEvent),
            "runs": store.list_values(Run),
            "clips": set(clips.list_shuffled_ids("song")),
            "minutes": set(clips.list_shuffled_ids("minute")),
        }


def list_themes(directory):
    with Library(directory) as library:
        return [(entry.name, str(entry.status)) for entry in library.list_entries()]


@pytest.fixture
def array_config(config):
    return station.load_config(config)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def mono_card(tmp_path):
    """Two dated files with two songs and one, and an undated one with none."""
    write_audio(tmp_path / "card/20270104_060000.wav", cut_audio(0, 9.5)[0])
    write_audio(tmp_path / "card/20270104_061000.wav", 0.8 * cut_audio(0, 5.5)[1])
    write_audio(tmp_path / "card/quiet.wav", cut_audio(0, 1.5)[0])
    return tmp_path / "card"


def test_a_card_gives_songs_clips_minutes_and_effort_once(mono_card, store, monkeypatch):
    shutil.copy(mono_card / "20270104_060000.wav", mono_card / "0-copy.wav")
    events = analyze(mono_card, None, store, time_zone="-03:00")
    contents = read_store(store)
    assert contents["songs"] == events
    assert [event.theme.name for event in events] == ["theme-1", "theme-2", "theme-1"]
    assert contents["clips"] == {event.id for event in events}
    assert [(run.seconds, run.clock.trusted) for run in contents["runs"]] == [
        (9.5, True),
        (5.5, True),
        (1.5, False),
    ]
    assert contents["runs"][0].time == datetime(2027, 1, 4, 9, tzinfo=UTC)
    assert contents["minutes"] == {f"{run.id} 0.000" for run in contents["runs"]}
    with EventStore(store) as opened:
        assert all(opened.read_features(event.id) for event in events)
        assert list(opened.read_deployments()) == [events[0].deployment]

    monkeypatch.setattr(recording_store, "stage_recording", None)  # no audio is analysed again
    assert analyze(mono_card.rename(store.parent / "moved"), None, store, time_zone="-03:00") == events
    assert analyze(store.parent / "moved/0-copy.wav", None, store, time_zone="-03:00") == events[:2]
    assert read_store(store) == contents
    assert not (store / "staging").exists()


@pytest.mark.parametrize(
    ("owner", "method", "call_index"),
    [
        (StagedRecording, "end_identification", 1),
        (ClipStore, "insert_clips", 0),
        (RecordingIndex, "write_entry", 1),
    ],
)
def test_an_interrupted_analysis_resumes_to_the_same_store(
    mono_card, store, monkeypatch, owner, method, call_index
):
    original = getattr(owner, method)
    call_indices = itertools.count()

    def interrupt_call(*arguments):
        if next(call_indices) == call_index:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(owner, method, interrupt_call)
    with pytest.raises(KeyboardInterrupt):
        analyze(mono_card, None, store)
    partial = read_store(store)
    assert (len(partial["songs"]), len(partial["runs"])) in [(0, 0), (2, 1)]

    events = analyze(mono_card, None, store)
    contents = read_store(store)
    assert [(event.theme.name, event.revision) for event in events] == [
        ("theme-1", 0),
        ("theme-2", 0),
        ("theme-1", 0),
    ]
    assert (contents["songs"], contents["clips"]) == (events, {event.id for event in events})
    assert [run.seconds for run in contents["runs"]] == [9.5, 5.5, 1.5]
    assert list_themes(store / "library") == [("theme-1", "learned"), ("theme-2", "heard once")]


def test_other_settings_replace_a_recording_and_bird_numbers_continue(tmp_path, array_config, store):
    path = write_audio(tmp_path / "20270104_060000.wav", cut_audio(0, 9.5))
    first = analyze(path, array_config, store)
    assert [event.individual for event in first] == ["bird-1", "bird-2"]

    array = replace_section(
        array_config.array, microphones=((7.1, 7, 0.3), *array_config.array.microphones[1:])
    )
    second = analyze(path, replace_section(array_config, array=array), store, time_zone="+00:00")
    assert [(event.individual, event.site, event.revision) for event in second] == [
        (event.individual, event.site, 1) for event in first
    ]
    assert read_store(store)["songs"] == second
    assert list_themes(store / "library") == [("theme-1", "heard once"), ("theme-2", "heard once")]

    (tmp_path / "selections.csv").write_text("start_s,end_s\n2,4\n")
    selected = analyze(path, array_config, store, selections=tmp_path / "selections.csv")
    contents = read_store(store)
    assert (contents["songs"], contents["clips"]) == (selected, {selected[0].id})
    assert [(run.revision, run.clock.trusted) for run in contents["runs"]] == [(2, False)]

    later = analyze(write_audio(tmp_path / "later.wav", cut_audio(8.8, 14)), array_config, store)
    assert [event.individual for event in selected + later] == ["bird-1", "bird-3"]


def test_consecutive_takes_are_counted_once_as_a_card_grows(tmp_path, array_config, store):
    first_path = write_bwf(tmp_path / "card/1.wav", cut_audio(0, 5), "2027-01-0406:00:00")
    analyze(tmp_path / "card", array_config, store)
    write_bwf(tmp_path / "card/2.wav", cut_audio(5, 10), "2027-01-0406:00:05")
    events = analyze(tmp_path / "card", array_config, store)
    contents = read_store(store)
    assert [event.individual for event in events] == ["bird-1", "bird-2"]
    assert (contents["songs"], contents["clips"]) == (events, {event.id for event in events})
    assert ([run.seconds for run in contents["runs"]], len(contents["minutes"])) == ([10], 1)
    with pytest.raises(InputError, match="shares takes with the recording"):
        analyze(first_path, array_config, store)
    assert read_store(store) == contents


def test_another_library_is_copied_and_never_mixed_with_the_stores_own(mono_card, store, library):
    path = mono_card / "20270104_061000.wav"
    analyze(path, None, store)
    with station.open_library(library) as opened:
        digest = opened.compute_digest()
        with pytest.raises(InputError, match="another library"):
            analyze(mono_card / "quiet.wav", None, store, library=opened)
        assert [event.theme.name for event in analyze(path, None, store, library=opened)] == ["theme 0"]
        assert opened.compute_digest() == digest
        opened.rename_entry(opened.find_entry("theme", "theme 0"), "fence")
        analyze(mono_card / "quiet.wav", None, store, library=opened)
    assert [event.theme.name for event in station.read_events(store)] == ["fence"]
    assert list_themes(store / "former-library-1") == [("theme-1", "heard once")]


def test_speech_is_in_no_clip_minute_or_staging_file(tmp_path, store, monkeypatch):
    audio = cut_audio(0, 5.5)[0].copy()
    speech = synthesize_speech(tmp_path)[: 3 * SAMPLE_RATE_HZ]
    audio[2 * SAMPLE_RATE_HZ : 5 * SAMPLE_RATE_HZ] += speech * np.abs(audio).max() / np.abs(speech).max()
    (tmp_path / "selections.csv").write_text("start_s,end_s\n2,5\n")
    sizes = []
    original = StagedRecording.list_events
    monkeypatch.setattr(
        StagedRecording,
        "list_events",
        lambda staged: (
            sizes.extend(path.stat().st_size for path in store.glob("staging/*.sqlite")) or original(staged)
        ),
    )
    events = analyze(
        write_audio(tmp_path / "talk.wav", audio), None, store, selections=tmp_path / "selections.csv"
    )
    contents = read_store(store)
    assert (len(events), contents["clips"], contents["minutes"]) == (1, set(), set())
    assert max(sizes) < SAMPLE_RATE_HZ * 2


def test_salvage_restores_only_the_last_analysis_and_a_rerun_adds_nothing(mono_card, store, tmp_path):
    path = mono_card / "20270104_061000.wav"
    analyze(path, None, store)
    first_bytes = (store / "songs.sqlite").read_bytes()
    (tmp_path / "selections.csv").write_text("start_s,end_s\n2,4\n")
    selected = analyze(path, None, store, selections=tmp_path / "selections.csv")
    (store / "songs.sqlite").write_bytes((store / "songs.sqlite").read_bytes() + first_bytes)  # stale pages
    quarantine_database(store / "songs.sqlite")
    assert [result.songs for result in salvage_directory(store)] == [1]
    assert read_store(store)["songs"] == selected
    assert analyze(path, None, store) == read_store(store)["songs"]


def test_a_locked_directory_and_a_collectors_store_are_refused(mono_card, store, tmp_path):
    with acquire_directory_lock(store), pytest.raises(InputError, match="stop it first"):
        analyze(mono_card, None, store)
    collector = shutil.copytree(RELEASED_DIRECTORY / "collector", tmp_path / "collector")
    with pytest.raises(InputError, match="is a collector's store"):
        analyze(mono_card, None, collector)


def test_a_released_store_keeps_its_songs_and_its_bird_numbers(tmp_path, array_config, store):
    shutil.copytree(RELEASED_DIRECTORY / "store", store)
    before = read_store(store)["songs"]
    (event,) = analyze(write_audio(tmp_path / "a.wav", cut_audio(0, 5.5)), array_config, store)
    assert read_store(store)["songs"] == [*before, event]
    assert event.individual not in {song.individual for song in before}
