"""Recover what can be read from the quarantined databases and records of a storage directory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from station.core.database import connect_database, find_unused_directory, list_damaged_copies
from station.core.errors import InputError
from station.core.iteration import split_into_batches
from station.identification.library import Library
from station.storage.carving import carve_records
from station.storage.clip_store import Clip, ClipStore
from station.storage.event_store import EventStore
from station.storage.paths import CLIPS_FILENAME, STORE_FILENAME, get_library_path
from station.storage.records import Run

BATCH_SIZE = 500  # records; a running daemon waits for each transaction


@dataclass(frozen=True, kw_only=True)
class SalvageResult:
    """What was recovered from one damaged file. `station salvage` prints these fields."""

    kept_in: str  # the directory that now holds the damaged original
    songs: int = 0
    clips: int = 0
    examples: int = 0
    lost_records: int = 0


def salvage_directory(directory: Path) -> Iterator[SalvageResult]:
    """Merge each quarantined database into the present one, and move damaged records out of the store."""
    for copy in list_damaged_copies(directory / STORE_FILENAME):
        song_count = _salvage_songs(copy, directory)
        yield SalvageResult(kept_in=_mark_salvaged(copy), songs=song_count)
    for copy in list_damaged_copies(directory / CLIPS_FILENAME):
        clip_count = _salvage_clips(copy, directory)
        yield SalvageResult(kept_in=_mark_salvaged(copy), clips=clip_count)
    for copy in list_damaged_copies(get_library_path(directory)):
        example_count = _salvage_examples(copy, get_library_path(directory).parent)
        yield SalvageResult(kept_in=_mark_salvaged(copy), examples=example_count)
    if (directory / STORE_FILENAME).exists():
        yield from _remove_damaged_records(directory)


def _mark_salvaged(copy: Path) -> str:
    return str(copy.parent.rename(find_unused_directory(copy.parent.parent, "salvaged")))


def _salvage_songs(copy: Path, directory: Path) -> int:
    records = (record for path in copy.parent.glob(f"{STORE_FILENAME}*") for record in carve_records(path))
    with EventStore(directory, writing=True) as store:
        database = store.database
        database.execute("CREATE TEMP TABLE carved (id TEXT)")  # on disk, unlike a set
        for batch in split_into_batches(records, BATCH_SIZE):
            song_ids = [[record.value.id] for record in batch if record.kind == "song"]
            database.executemany("INSERT INTO carved VALUES (?)", song_ids)
            store.put_records(batch)
        replaced_ids = set(_delete_replaced_songs(store))
        return sum(
            song_id not in replaced_ids
            for (song_id,) in database.execute("SELECT id FROM carved GROUP BY id")
        )


def _delete_replaced_songs(store: EventStore) -> list[str]:
    """Free pages hold the songs of a recording's earlier analyses, which are older than its run."""
    revisions = {run.id: run.revision for run in store.list_values(Run) if run.recording}
    if not any(revisions.values()):
        return []
    song_ids = {
        record.number: record.value.id
        for record in store.read_songs()
        if record.value.revision < revisions.get(record.value.source, 0)
    }
    store.delete_records(song_ids)
    return list(song_ids.values())


def _salvage_clips(copy: Path, directory: Path) -> int:
    query = "SELECT id, kind, stratum, flac FROM clips JOIN sounds USING (number) WHERE number = ?"
    clip_count = 0
    with closing(ClipStore(directory, float("inf"))) as target:
        for clip_id, kind, stratum, flac in _read_rows(copy, "SELECT number FROM clips", query):
            target.insert_clips([Clip(id=clip_id, kind=kind, stratum=stratum, flac=flac)])
            clip_count += 1
    return clip_count


def _salvage_examples(copy: Path, directory: Path) -> int:
    query = "SELECT kind, name, status, digest, flac FROM examples JOIN entries ON entry = entries.id"
    example_count = 0
    with closing(Library(directory, create=True)) as target:
        for row in _read_rows(copy, "SELECT id FROM examples", f"{query} WHERE examples.id = ?"):
            target.restore_example(*row)
            example_count += 1
    return example_count


def _read_rows(path: Path, key_query: str, row_query: str) -> Iterator[tuple[Any, ...]]:
    """Yield the rows that SQLite can still read. One query per row confines the damage to it."""
    keys = []
    with suppress(sqlite3.DatabaseError, InputError), closing(connect_database(path)) as database:
        with suppress(sqlite3.DatabaseError):
            for key in database.execute(key_query):
                keys.append(key)
        for key in keys:
            try:
                rows = database.execute(row_query, key).fetchall()
            except sqlite3.DatabaseError:
                continue
            yield from rows


def _remove_damaged_records(directory: Path) -> Iterator[SalvageResult]:
    with closing(EventStore(directory, writing=True)) as store:
        store.scan_records()
        store.quarantine_records()
        contents = store.read_quarantined()
        if not contents:
            return
        target = find_unused_directory(directory, "salvaged")
        target.mkdir()
        for number, content in contents.items():
            (target / f"record-{number}.txt").write_bytes(content or b"")
        store.delete_records(contents)
    yield SalvageResult(kept_in=str(target), lost_records=len(contents))
