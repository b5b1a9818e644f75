"""The library, the clip store and the migrations under faults, without a daemon."""

import shutil
from contextlib import closing

import msgspec
import pytest

import station
from station.config.schema import Config, StorageConfig
from station.core.database import open_database
from station.core.errors import InputError, StorageError
from station.core.events import SongEvent
from station.daemon.deferred_identifier import DeferredIdentifier
from station.detection.speech_screen import ScreenedAudio
from station.identification.features import SongFeatures
from station.identification.identifier import SongIdentifier
from station.identification.library import Library
from station.storage.clip_store import ClipStore
from station.storage.clip_writer import ClipWriter
from station.storage.event_store import EventStore
from support.events import make_bout, make_event, read_stored, write_store
from support.scenes import generate_song
from support.storage import copy_released_store, execute_sql

BAND_HZ = (1000, 10_000)


def test_migrations_are_atomic_and_only_writers_apply_them(tmp_path):
    path = tmp_path / "a.sqlite"
    first_script = "CREATE TABLE a (x); INSERT INTO a VALUES (1)"
    second_script = "ALTER TABLE a ADD COLUMN y DEFAULT 2"
    open_database(path, [first_script], writing=True).close()
    open_database(path, [first_script, second_script], writing=False).close()
    with pytest.raises(StorageError, match="no such table: absent"):
        open_database(path, [first_script, f"{second_script}; DELETE FROM absent"], writing=True)
    assert execute_sql(path, "SELECT * FROM a") == [(1,)]
    open_database(path, [first_script, second_script], writing=True).close()
    assert execute_sql(path, "SELECT * FROM a") == [(1, 2)]
    with pytest.raises(InputError, match="newer Chingolo"):
        open_database(path, [first_script], writing=False)


@pytest.mark.parametrize(
    "assignment",
    [
        "event = substr(event, 1, 100)",
        "event = CAST(x'7bff7d' AS TEXT)",
        "event = '[]'",
        "event = replace(event, '\"ellipse\"', '\"ellipsf\"')",
        "station = CAST(x'ff' AS TEXT)",
    ],
)
def test_a_damaged_record_is_reported_and_the_others_are_read(tmp_path, caplog, assignment):
    events = make_bout(0, (4, 2), "a", count=30)
    write_store(tmp_path, events)
    execute_sql(tmp_path / "songs.sqlite", f"UPDATE records SET {assignment} WHERE number = 20")
    del events[18]  # record 1 is the deployment
    assert [event.id for event in station.read_events(tmp_path)] == [event["id"] for event in events]
    assert caplog.text.count("1 damaged record(s) are left out, such as number 20") == 1


@pytest.mark.parametrize(("features", "cause"), [(b"\1junk", "are damaged"), (None, "of version 2")])
def test_a_deferred_song_with_unusable_features_keeps_its_theme_and_is_not_retried(
    tmp_path, caplog, features, cause
):
    directory = copy_released_store(tmp_path / "state")
    expected_themes = [song["theme"] for song in read_stored(directory)]
    features = features or b"\2" + SongFeatures.from_audio(generate_song(1), BAND_HZ).to_bytes()[1:]
    execute_sql(directory / "songs.sqlite", f"UPDATE features SET packed = x'{features.hex()}'")
    execute_sql(directory / "songs.sqlite", "UPDATE records SET unnamed = 1 WHERE kind = 'song'")
    config = Config(storage=StorageConfig(directory))
    with closing(DeferredIdentifier(config)) as identifier, EventStore(directory, writing=True) as store:
        assert [identifier.identify_deferred_song(store) for _ in range(4)] == [True, True, True, False]
    assert [song["theme"] for song in read_stored(directory)] == expected_themes
    assert caplog.text.count(cause) == 3


def test_damaged_examples_and_embeddings_do_not_stop_identification(tmp_path):
    directory = copy_released_store(tmp_path / "state")
    library_path = directory / "library/library.sqlite"
    execute_sql(library_path, "UPDATE codes SET code = substr(code, 1, 101)")
    execute_sql(library_path, "UPDATE examples SET flac = substr(flac, 1, 30) WHERE id = 2")
    waveform = generate_song(0, 3)
    with closing(DeferredIdentifier(Config(storage=StorageConfig(directory)))) as identifier:
        identification = identifier.identify_song(
            ScreenedAudio(waveform), SongFeatures.from_audio(waveform, BAND_HZ)
        )
        assert identification.theme.name == "theme 0"
        assert identifier.list_problems() == ["1 damaged example(s) in the library are ignored"]


def test_the_library_confirms_no_themes_beyond_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("station.identification.library.MAX_LEARNED_THEMES", 2)
    waveforms = [generate_song(number, take) for number in range(4) for take in range(2)]
    with Library(tmp_path, create=True) as library:
        identifier = SongIdentifier(Config(), library, learn=True)
        theme_names = [identifier.identify_song(waveform).theme.name for waveform in waveforms]
        assert theme_names == [f"theme-{number}" for number in (1, 1, 2, 2, 3, 3, 4, 4)]
        assert [entry.status for entry in library.list_entries()] == ["learned"] * 2 + ["heard once"] * 2


@pytest.mark.parametrize(
    ("clips_mb", "free_bytes", "expected_problems", "expected_clip_count"),
    [
        (0, 10**9, [], 10),
        (0.1, 10**9, ["the clips exceed storage.clips_mb, so none are added"], 10),
        (100, 10**9, [], 11),
        (100, 10**8, ["under 200 MB are free, so no clips are added"], 10),
        (100, 10**6, ["under 200 MB are free, so no clips are added"], 9),
    ],
)
def test_clips_are_evicted_only_for_the_space_that_a_song_needs(
    tmp_path, monkeypatch, clips_mb, free_bytes, expected_problems, expected_clip_count
):
    write_store(tmp_path, make_bout(0, (1, 1), "a", count=10), clips=10)
    usage = shutil.disk_usage(tmp_path)._replace(free=free_bytes)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with closing(ClipWriter(StorageConfig(tmp_path, clips_mb=clips_mb))) as writer:
        writer.free_space_for_song(11_000)
        writer.add_song(msgspec.convert(make_event(0, None), SongEvent), ScreenedAudio(generate_song(0)))
        assert writer.list_problems() == expected_problems
    with closing(ClipStore(tmp_path)) as clip_store:
        assert len(clip_store.list_shuffled_ids("song")) == expected_clip_count
