"""A restored backup reuses no number, and a killed migration loses nothing."""

import itertools
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from station.census.tracker import IndividualTracker
from station.core.database import migrate_database
from station.identification.library import Library
from station.ingestion.history import restore_individuals
from station.storage.backup import create_backup
from station.storage.event_store import EventStore
from station.storage.identifiers import ID_OFFSET_AFTER_DATA_LOSS, reserve_theme_generation
from station.storage.migrations import MIGRATIONS
from support.storage import RELEASE_DIRECTORY, copy_released_store, execute_sql

KILL_INTERVAL = 60  # SQLite instructions between the points at which a migration is killed


def start_writer(directory):
    """Return the generations in which a writer would number new birds and themes."""
    tracker = IndividualTracker()
    with EventStore(directory, writing=True) as store, Library(directory / "library") as library:
        restore_individuals(tracker, store, directory)
        reserve_theme_generation(directory, library, is_new=False)
        numbers = tracker.last_individual_number, library.get_last_theme_number()
    return [number // ID_OFFSET_AFTER_DATA_LOSS for number in numbers]


def test_each_restore_of_a_backup_starts_its_own_generation(tmp_path, monkeypatch):
    steps = itertools.count(100)
    monkeypatch.setattr("random.SystemRandom.choice", lambda *_: next(steps))
    directory = copy_released_store(tmp_path / "store")
    execute_sql(directory / "results.sqlite", "CREATE TABLE corrections AS SELECT 7")
    assert start_writer(directory) == [0, 0]
    backup = create_backup(directory, tmp_path, None)
    assert execute_sql(backup / "results.sqlite", "SELECT * FROM corrections") == [(7,)]
    assert start_writer(directory) == [0, 0]

    restored = shutil.copytree(backup, tmp_path / "restored")
    assert start_writer(restored) == start_writer(restored) == [100, 101]
    shutil.copyfile(backup / "songs.sqlite", restored / "songs.sqlite")
    assert start_writer(restored) == [202, 101]


def dump_tables(path):
    queries = [
        "SELECT number, kind, id, station, revision, sent, unnamed, mendable_boot, event FROM records",
        "SELECT * FROM features",
        "SELECT * FROM notes WHERE name NOT GLOB 'held *'",
    ]
    return [execute_sql(path, query) for query in queries]


def migrate_until_killed(path, call_count):
    """Return whether a child process was ended, without any cleanup, before it had migrated `path`."""
    process_id = os.fork()
    if not process_id:
        try:
            call_indices = itertools.count()
            database = sqlite3.connect(path)
            database.execute("PRAGMA cache_size = 1")  # uncommitted pages reach the disk
            database.execute("PRAGMA synchronous = OFF")
            database.set_progress_handler(
                lambda: next(call_indices) == call_count and os._exit(1), KILL_INTERVAL
            )
            migrate_database(database, MIGRATIONS)
            os._exit(0)
        finally:
            os._exit(2)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])
    assert exit_code in (0, 1)
    return bool(exit_code)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("name", ["store", "collector"])
def test_a_migration_that_is_killed_at_any_point_loses_nothing(tmp_path, name):
    released_path = RELEASE_DIRECTORY / name / "songs.sqlite"
    expected = dump_tables(shutil.copy(released_path, tmp_path))
    versions = set()
    for call_count in itertools.count():
        directory = tmp_path / str(call_count)
        directory.mkdir()
        path = shutil.copy(released_path, directory)
        is_killed = migrate_until_killed(path, call_count)
        versions.add(execute_sql(path, "PRAGMA user_version")[0][0])
        EventStore(directory, writing=True).close()
        assert dump_tables(path) == expected
        assert execute_sql(path, "SELECT * FROM pragma_integrity_check, pragma_user_version") == [
            ("ok", len(MIGRATIONS))
        ]
        if not is_killed:
            break
    assert versions == set(range(1, len(MIGRATIONS) + 1))


def test_a_collectors_receipts_survive_their_new_table():
    with closing(sqlite3.connect(":memory:")) as database:
        migrate_database(database, MIGRATIONS[:3])
        database.executescript("INSERT INTO receipts VALUES (5, 'abc', 7, 99)")
        migrate_database(database, MIGRATIONS)
        assert database.execute("SELECT * FROM receipts").fetchall() == [(5, "abc", 7, 99)]
