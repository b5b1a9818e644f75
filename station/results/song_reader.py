"""Read a store's songs into a table, and later only those that were added, revised or deleted."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from station.core.database import get_format_version
from station.core.progress import track_progress
from station.results.readers import EventDetail, read_stored_events
from station.results.song_table import SongTable
from station.storage.event_store import EventStore
from station.storage.records import StoredRecord

FIRST_FORMAT_WITH_CHANGES = 3  # a writer migrates an older store before it changes anything


@dataclass(frozen=True, kw_only=True)
class StoreCursor:
    """How far a store has been read."""

    store_id: str | None
    last_number: int
    last_id: bytes | None  # of that record; it differs if a backup was restored and has grown again
    last_change: int


@dataclass(frozen=True, kw_only=True)
class SongSnapshot:
    """The songs of a dataset at one time."""

    songs: SongTable
    cursor: StoreCursor | None  # None for a file of events


def read_snapshot(store: EventStore, path: Path, previous: SongSnapshot | None) -> SongSnapshot:
    """Return the store's songs. `previous` itself is returned if nothing has changed."""
    with store.database as database:
        database.execute("BEGIN")  # the cursor and the songs must be of one moment
        cursor = _create_cursor(store, store.get_last_number())
        if previous and previous.cursor == cursor:
            return previous
        if not (previous and previous.cursor and _is_continuation(store, previous.cursor, cursor)):
            records = track_progress(store.read_songs(), "Songs read")
            return SongSnapshot(songs=_create_table(records, path), cursor=cursor)
        songs = previous.songs
        last_number = previous.cursor.last_number
        if cursor.last_change > previous.cursor.last_change:
            changed_query = "SELECT number FROM changes WHERE sequence > ? AND number <= ?"
            bounds = (previous.cursor.last_change, last_number)
            changed_numbers = [number for (number,) in database.execute(changed_query, bounds)]
            is_outdated = np.isin(songs.number, changed_numbers)
            songs = songs[~is_outdated] if is_outdated.any() else songs
            revised = store.select_records(
                f"+kind = 'song' AND number IN ({changed_query}) ORDER BY 1", *bounds
            )
            songs = songs.append_rows(_create_table(revised, path))
        songs = songs.append_rows(_create_table(store.read_songs(last_number), path))
    return SongSnapshot(songs=songs, cursor=cursor)


def has_change_log(store: EventStore) -> bool:
    """Return whether the store's format records which songs were revised."""
    return get_format_version(store.database) >= FIRST_FORMAT_WITH_CHANGES


def _create_table(records: Iterable[StoredRecord[Any]], path: Path) -> SongTable:
    return SongTable.from_events(read_stored_events(records, path, EventDetail.AVAILABLE))


def _create_cursor(store: EventStore, last_number: int) -> StoreCursor:
    return StoreCursor(
        store_id=store.id,
        last_number=last_number,
        last_id=store.fetch_value("SELECT CAST(id AS BLOB) FROM records WHERE number = ?", last_number),
        last_change=(has_change_log(store) and store.fetch_value("SELECT max(sequence) FROM changes")) or 0,
    )


def _is_continuation(store: EventStore, previous: StoreCursor, current: StoreCursor) -> bool:
    is_same_history = previous.last_id == _create_cursor(store, previous.last_number).last_id
    return (
        is_same_history
        and previous.store_id == current.store_id
        and previous.last_change <= current.last_change
    )
