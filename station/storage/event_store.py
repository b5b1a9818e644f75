"""The event store: typed queries on the songs, runs and deployments in songs.sqlite."""

import itertools
from collections.abc import Iterator
from typing import Any, TypeVar

from station.core.events import SongEvent
from station.storage.record_table import RecordTable
from station.storage.records import RECORD_KINDS, Record, RecordValue, Run, Snapshot, StoredRecord

V = TypeVar("V", bound=RecordValue)

OPENED_KEY = "opened"  # metadata that every writer but the collector sets
COLLECTOR_KEY = "collector"


class EventStore(RecordTable):
    """Reads records as their types.

    In the queries, `+kind` makes SQLite scan by row number instead of using the unique index.
    """

    @property
    def is_replica(self) -> bool:
        """Whether a collector writes this store. One of version 0.1 is known by its lack of other writers."""
        if self.get_metadata(COLLECTOR_KEY):
            return True
        has_unsent_records = self.fetch_value("SELECT 1 FROM records WHERE NOT sent LIMIT 1")
        return bool(self.get_last_number() and not (self.get_metadata(OPENED_KEY) or has_unsent_records))

    def read_songs(self, after_number: int = 0) -> Iterator[StoredRecord[SongEvent]]:
        """Yield the songs whose row number exceeds `after_number`, in order."""
        return self.select_records("+kind = 'song' AND number > ? ORDER BY number", after_number)

    def list_recent_songs(self, song_count: int) -> list[SongEvent]:
        """Return the last `song_count` songs, in order."""
        records = self.select_records("+kind = 'song' ORDER BY number DESC LIMIT ?", song_count)
        return [record.value for record in records][::-1]

    def list_values(self, record_type: type[V]) -> list[V]:
        """Return every song, run or snapshot, in order."""
        records = self.select_records("kind = ? ORDER BY number", RECORD_KINDS[record_type])
        return [record.value for record in records]

    def read_deployments(self) -> dict[str, dict[str, Any]]:
        """Return each deployment's snapshot, by id."""
        return {value.id: value.snapshot for value in self.list_values(Snapshot)}

    def find_value(self, record_type: type[V], record_id: str) -> V | None:
        """Return the song, run or snapshot that has an id."""
        record = self._select_first("kind = ? AND id = ?", RECORD_KINDS[record_type], record_id)
        return record.value if record else None

    def find_last_record(self, record_type: type[V]) -> StoredRecord[V] | None:
        """Return the record of a type that has the highest row number."""
        return self._select_first("+kind = ? ORDER BY number DESC LIMIT 1", RECORD_KINDS[record_type])

    def find_latest_song(self) -> SongEvent | None:
        """Return the song detected last. Salvaged songs have higher numbers, so the daemon stores its id."""
        song_id = self.get_metadata("latest_song")
        if song_id:
            return self.find_value(SongEvent, str(song_id))
        record = self.find_last_record(SongEvent)
        return record.value if record else None

    def find_unidentified_song(self) -> SongEvent | None:
        """Return the oldest song whose identification was deferred."""
        record = self._select_first("unnamed ORDER BY number LIMIT 1")
        return record.value if record else None

    def read_features(self, song_id: str) -> bytes | None:
        """Return a song's serialized features."""
        query = "SELECT CAST(packed AS BLOB) FROM records JOIN features USING (number)"
        features: bytes | None = self.fetch_value(f"{query} WHERE kind = 'song' AND id = ?", song_id)
        return features

    def list_time_correctable(
        self, boot_id: str, after_number: int, limit: int
    ) -> list[StoredRecord[SongEvent | Run]]:
        """Return up to `limit` songs and runs of one boot whose time did not come from the network."""
        records = self.select_records(
            "mendable_boot = ? AND number > ? ORDER BY number", boot_id, after_number
        )
        with_clock = (record for record in records if not isinstance(record.value, Snapshot))
        return list(itertools.islice(with_clock, limit))

    def read_oldest(self, limit: int) -> dict[int, Record]:
        """Return the first records with all of their columns, by number."""
        query = "SELECT packed, unnamed, sent FROM records LEFT JOIN features USING (number) WHERE number = ?"
        records = {}
        for stored in list(self.select_records("true ORDER BY number LIMIT ?", limit)):
            features, is_unidentified, is_sent = self.database.execute(query, [stored.number]).fetchone()
            records[stored.number] = Record(
                value=stored.value,
                content=stored.content.decode(),
                features=features,
                is_unidentified=is_unidentified,
                is_sent=is_sent,
            )
        return records

    def _select_first(self, condition: str, *values: object) -> StoredRecord[Any] | None:
        records = list(self.select_records(condition, *values))  # an open cursor would hold a read lock
        return records[0] if records else None
