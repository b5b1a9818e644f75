"""Which recordings a store holds, with which settings and songs. The entries are metadata of songs.sqlite."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import msgspec

from station.core.events import SongEvent
from station.storage.event_store import EventStore
from station.storage.records import Run


@dataclass(frozen=True, kw_only=True)
class RecordingEntry:
    """The analysis of one recording."""

    source: str  # its fingerprint, and the id of its run
    parts: tuple[str, ...]  # the fingerprints of its consecutive takes
    settings_digest: str | None  # None while it is being replaced
    song_ids: list[str]  # in order of detection
    sampled_fraction: float = 0.0  # of its audio, as random minutes


class RecordingIndex:
    """Reads and writes the entries of one store."""

    def __init__(self, store: EventStore) -> None:
        self._store = store

    def find_entry(self, source: str) -> RecordingEntry | None:
        """Return a recording's entry. A salvaged store has lost them, so its songs are searched."""
        try:
            return msgspec.convert(self._store.get_metadata(f"recording {source}"), RecordingEntry)
        except msgspec.ValidationError:
            if not self._store.find_value(Run, source):
                return None
        song_ids = self._song_ids_by_source[source]
        return RecordingEntry(source=source, parts=(source,), settings_digest=None, song_ids=song_ids)

    def list_overlapping_entries(self, source: str, parts: tuple[str, ...]) -> list[RecordingEntry]:
        """Return the entry of `source`, and of each other recording that shares one of its `parts`."""
        owners = (self._store.get_metadata(f"part {part}") or part for part in parts)
        return list(filter(None, map(self.find_entry, dict.fromkeys([source, *owners]))))

    def list_songs(self, entry: RecordingEntry) -> list[SongEvent]:
        """Return those of an entry's songs that are stored and valid."""
        return list(filter(None, (self._store.find_value(SongEvent, song_id) for song_id in entry.song_ids)))

    def write_entry(self, entry: RecordingEntry) -> None:
        """Write within the caller's transaction."""
        owners = {f"part {part}": entry.source for part in entry.parts if part != entry.source}
        self._store.write_metadata({f"recording {entry.source}": msgspec.to_builtins(entry), **owners})

    def delete_entry(self, entry: RecordingEntry) -> None:
        """Delete within the caller's transaction."""
        self._store.write_metadata({f"recording {entry.source}": None})

    @cached_property
    def _song_ids_by_source(self) -> defaultdict[str, list[str]]:
        song_ids = defaultdict[str, list[str]](list)
        for record in self._store.read_songs():
            song_ids[record.value.source].append(record.value.id)
        return song_ids
