"""The SQLite table of records: transactions, validation on read, quarantine and metadata."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import msgspec

from station.core.database import DEFAULT_TIMEOUT_S, enable_write_ahead_log, open_database
from station.storage.installation import create_store_id
from station.storage.migrations import MIGRATIONS
from station.storage.paths import STORE_FILENAME
from station.storage.records import RECORD_KINDS, RECORD_TYPES, Record, RecordValue, Snapshot, StoredRecord

log = logging.getLogger(__name__)

UPSERT_SQL = """
INSERT INTO records (kind, id, station, revision, sent, mendable_boot, unnamed, event)
VALUES (:kind, :id, :station, :revision, :sent, :boot, coalesce(:unnamed, 0), :event)
ON CONFLICT DO UPDATE SET
    revision = :revision, sent = :sent, was_sent = was_sent OR sent, mendable_boot = :boot,
    unnamed = coalesce(:unnamed, unnamed), event = :event
WHERE :revision > revision OR :overwrite RETURNING number
"""
# As bytes, because sqlite3 fails an entire query on one cell of invalid UTF-8.
SELECT_SQL = """
SELECT number, CAST(kind AS BLOB), CAST(id AS BLOB), CAST(station AS BLOB), CAST(event AS BLOB) FROM records
"""
IS_QUARANTINED_SQL = "kind GLOB 'damaged *'"
DECODERS: dict[bytes, msgspec.json.Decoder[Any]] = {
    kind.encode(): msgspec.json.Decoder(record_type) for kind, record_type in RECORD_TYPES.items()
}


class RecordTable:
    """Holds the latest revision of each record, as the JSON that is published."""

    def __init__(
        self, directory: Path | None, *, writing: bool = False, timeout_s: float = DEFAULT_TIMEOUT_S
    ) -> None:
        """With no `directory`, the table is in memory."""
        path = directory and directory / STORE_FILENAME
        self.database = open_database(path, MIGRATIONS, writing=writing, timeout_s=timeout_s)
        self.damaged_numbers: set[int] = set()  # of rows that reads have skipped, until they are quarantined
        try:
            if writing:
                enable_write_ahead_log(self.database)
            self.id: str = self.get_metadata("id")
            if writing and not self.id:
                self.renew_id()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the database connection."""
        self.database.close()

    def renew_id(self, installation_id: str = "") -> None:
        """Give the store a new id, which is part of every serial and so of every checksum."""
        store_id = create_store_id(installation_id)
        with self.database:
            self.database.execute("DELETE FROM checksums")
            self.write_metadata({"id": store_id})
        self.id = store_id

    def put_records(self, records: Iterable[Record], metadata: Mapping[str, object] | None = None) -> int:
        """Commit all records and metadata, or none. Return how many records were new or a later revision."""
        with self.database:
            written_count = sum(self.write_record(record) is not None for record in records)
            self.write_metadata(metadata or {})
        return written_count

    def write_record(self, record: Record, *, overwrite: bool = False) -> int | None:
        """Write within the caller's transaction. Return the row number, or None if it is not newer."""
        clock = None if isinstance(record.value, Snapshot) else record.value.clock
        columns = {
            "kind": record.kind,
            "id": record.value.id,
            "station": record.value.station,
            "revision": record.value.revision,
            "sent": record.is_sent,
            "boot": clock.boot if clock and clock.source != "network" else None,
            "unnamed": record.is_unidentified,
            "event": record.content,
            "overwrite": overwrite,
        }
        rows = self.database.execute(UPSERT_SQL, columns).fetchall()
        if not rows:
            return None
        number = int(rows[0][0])
        if record.features:
            self.database.execute("INSERT OR REPLACE INTO features VALUES (?, ?)", (number, record.features))
        return number

    def delete_value(self, value: RecordValue) -> None:
        """Delete the record of `value` within the caller's transaction."""
        key = RECORD_KINDS[type(value)], value.id, value.station
        self.database.execute("DELETE FROM records WHERE kind = ? AND id = ? AND station = ?", key)

    def delete_records(self, numbers: Iterable[int]) -> None:
        """Delete rows by number, with their features and receipts."""
        with self.database:
            rows = [(number,) for number in numbers]
            self.database.executemany("DELETE FROM records WHERE number = ?", rows)

    def select_records(self, condition: str, *values: object) -> Iterator[StoredRecord[Any]]:
        """Yield the valid rows that meet an SQL `condition`, and add the others to `damaged_numbers`."""
        rows = self.database.execute(f"{SELECT_SQL} WHERE {condition}", values)
        for number, kind, record_id, station_id, content in rows:
            try:
                value = DECODERS[kind].decode(content)
            except (KeyError, TypeError, ValueError, RecursionError):
                value = None
            if value and value.id.encode() == record_id and value.station.encode() == station_id:
                yield StoredRecord(number=number, value=value, content=content)
            else:
                self.damaged_numbers.add(number)

    def fetch_value(self, query: str, *values: object) -> Any:
        """Return the first column of a query's first row, or None."""
        rows = self.database.execute(query, values).fetchall()
        return rows[0][0] if rows else None

    def get_last_number(self) -> int:
        """Return the highest row number, or 0."""
        return int(self.fetch_value("SELECT max(number) FROM records") or 0)

    def count_records(self) -> int:
        """Return the number of rows, valid or not."""
        return int(self.fetch_value("SELECT count(*) FROM records"))

    def get_metadata(self, key: str) -> Any:
        """Return a metadata value, or None if it is absent or damaged."""
        content = self.fetch_value("SELECT CAST(value AS BLOB) FROM notes WHERE name = ?", key)
        try:
            return json.loads(content or "null")
        except ValueError:
            return None

    def put_metadata(self, key: str, value: object) -> None:
        """Commit one metadata value."""
        self.put_records([], {key: value})

    def scan_records(self) -> int:
        """Read every record, so that `damaged_numbers` is complete. Return how many are valid."""
        return sum(1 for _ in self.select_records(f"NOT {IS_QUARANTINED_SQL}"))

    def quarantine_records(self) -> None:
        """Exclude the records in `damaged_numbers` from all later reads and from the outbox."""
        if self.damaged_numbers:
            with self.database:
                self.mark_damaged_records()

    def mark_damaged_records(self) -> None:
        """Quarantine within the caller's transaction. The number keeps each row's unique key distinct."""
        for number in sorted(self.damaged_numbers):
            self.database.execute(
                "UPDATE records SET kind = 'damaged ' || number, sent = 1, unnamed = 0, mendable_boot = NULL"
                " WHERE number = ?",
                [number],
            )
            self.database.execute("DELETE FROM receipts WHERE number = ?", [number])
            log.error("Record %d of the store is damaged, and was quarantined.", number)
        self.damaged_numbers.clear()

    def list_damaged_numbers(self) -> list[int]:
        """Return the numbers of the quarantined records, and of those in `damaged_numbers`."""
        rows = self.database.execute(f"SELECT number FROM records WHERE {IS_QUARANTINED_SQL}")
        return sorted(self.damaged_numbers.union(number for (number,) in rows))

    def read_quarantined(self) -> dict[int, bytes]:
        """Return the remaining content of each quarantined record, by number."""
        query = f"SELECT number, CAST(event AS BLOB) FROM records WHERE {IS_QUARANTINED_SQL}"
        return dict(self.database.execute(query))

    def write_metadata(self, metadata: Mapping[str, object]) -> None:
        """Write metadata within the caller's transaction."""
        rows = [(key, json.dumps(value)) for key, value in metadata.items()]
        self.database.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", rows)
