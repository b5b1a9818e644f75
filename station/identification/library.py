"""The known themes and species, with the audio of their examples, in one SQLite file.

Every change is one transaction, so the file stays consistent if the process is killed, and other
processes may edit it while the daemon runs.
"""

import hashlib
import logging
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.core.database import (
    DEFAULT_TIMEOUT_S,
    get_format_version,
    is_writable,
    migrate_database,
    open_database,
)
from station.core.errors import InputError
from station.identification.library_format import (
    FORMER_NAMES_SQL,
    MIGRATIONS,
    NEW_UID_SQL,
    decode_example,
    encode_example,
)
from station.identification.theme_names import LEARNED_NAME_PATTERN, FormerName, ThemeNames

log = logging.getLogger(__name__)

EntryKind = Literal["theme", "species"]
EntryRow = tuple[int, str, EntryKind, str, str, str]

LIBRARY_FILENAME = "library.sqlite"
MAX_NAME_LENGTH = 200
MAX_LEARNED_THEMES = 1000
MAX_LISTED_EXAMPLES = 20
INSERT_EXAMPLE_SQL = "INSERT OR IGNORE INTO examples VALUES (NULL, ?, ?, ?)"
INSERT_ENTRY_SQL = "INSERT INTO entries (kind, name, status) VALUES (?1, ?2, ?3)"


class EntryStatus(StrEnum):
    """The origin of an entry. The values are stored, and printed by `station library list`."""

    ENROLLED = "enrolled"  # added, renamed or merged by a user
    LEARNED = "learned"  # created from an unknown song, and matched by a later one
    UNCONFIRMED = "heard once"  # created from an unknown song


STATUSES_BY_VALUE = {status.value: status for status in EntryStatus}


@dataclass(frozen=True, kw_only=True)
class LibraryEntry:
    """A theme or a species."""

    id: int
    uid: str  # `theme.id` in events
    kind: EntryKind
    name: str
    status: EntryStatus | str  # a plain string only if the stored value is corrupt
    example_ids: tuple[int, ...]


class CachedEmbedding(NamedTuple):
    """An example's serialized embedding, with the key of the model and settings that computed it."""

    cache_key: str
    serialized: bytes


class Library:
    """The library in `directory`, or an empty one in memory for None. A `with` block closes it."""

    def __init__(
        self, directory: Path | None, *, create: bool = False, timeout_s: float = DEFAULT_TIMEOUT_S
    ) -> None:
        path = directory and directory / LIBRARY_FILENAME
        if directory and create:
            directory.mkdir(parents=True, exist_ok=True)
        elif path and not path.is_file():
            raise InputError(f"{directory}: no library here; make one with station enroll")
        self.directory = directory
        self.damaged_example_ids: set[int] = set()  # those that `read_example` has failed to decode
        self._entries_by_row: dict[EntryRow, LibraryEntry] = {}  # of the last listing, to parse each once
        # An existing file is migrated only by its first change, so that reading leaves it as it is.
        is_new = not path or (not path.exists() and is_writable(path))
        self._database = open_database(path, MIGRATIONS, writing=is_new, timeout_s=timeout_s)
        self._database.execute("PRAGMA foreign_keys = ON")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the database connection."""
        self._database.close()

    @property
    def is_full(self) -> bool:
        """Whether `MAX_LEARNED_THEMES` is reached, so that no more themes are to be confirmed."""
        query = "SELECT count(*) FROM entries WHERE status = ?"
        (learned_count,) = self._database.execute(query, [EntryStatus.LEARNED]).fetchone()
        return bool(learned_count >= MAX_LEARNED_THEMES)

    def check_writable(self) -> None:
        """Raise sqlite3.DatabaseError unless the write lock can be acquired."""
        self.reserve_theme_numbers(0)

    def get_last_theme_number(self) -> int:
        """Return the highest N that was issued or reserved for a name "theme-N"."""
        return int(self._database.execute("SELECT learned FROM state").fetchone()[0])

    def get_revision(self) -> int:
        """Return a counter that every change increments, by this process or another."""
        return int(self._database.execute("SELECT revision FROM state").fetchone()[0])

    def compute_digest(self) -> str:
        """Return the SHA-256 digest of the entries and examples, which is equal for a copy."""
        query = "SELECT kind, name, status, digest FROM entries JOIN examples ON entry = entries.id"
        rows = self._database.execute(f"{query} ORDER BY examples.id").fetchall()
        return hashlib.sha256(repr(rows).encode()).hexdigest()

    def list_entries(self) -> list[LibraryEntry]:
        """Return the themes and species in the order of their creation."""
        rows = self._database.execute(
            f"SELECT entries.id, {'uid' if self._is_migrated() else NEW_UID_SQL},"
            " kind, name, status, group_concat(examples.id)"
            " FROM entries JOIN examples ON entry = entries.id GROUP BY entries.id ORDER BY entries.id"
        )
        self._entries_by_row = {row: self._entries_by_row.get(row) or _parse_entry(row) for row in rows}
        return list(self._entries_by_row.values())

    def find_entry(self, kind: EntryKind, name: str) -> LibraryEntry:
        """Return the entry called `name`, or raise InputError with the closest name."""
        entries = {entry.name: entry for entry in self.list_entries() if entry.kind == kind}
        name = normalize_name(name)
        if name not in entries:
            suggestions = get_close_matches(name, entries)
            hint = f"did you mean {suggestions[0]!r}?" if suggestions else "see station library list"
            raise InputError(f"{self.directory}: has no {kind} {name!r}; {hint}")
        return entries[name]

    def read_theme_names(self) -> ThemeNames:
        """Return the current and former names of the themes."""
        query = "SELECT * FROM name_history ORDER BY rowid" if self._is_migrated() else FORMER_NAMES_SQL
        former_names = [
            FormerName(name=name, theme_id=theme_id, last_revision=revision, successor_id=successor_id)
            for name, theme_id, revision, successor_id in self._database.execute(query)
        ]
        names_by_id = {entry.uid: entry.name for entry in self.list_entries() if entry.kind == "theme"}
        return ThemeNames(names_by_id, former_names)

    def read_example(self, example_id: int) -> FloatArray:
        """Return an example's waveform, or 1 s of silence if it is corrupt or has just been removed."""
        query = "SELECT CAST(flac AS BLOB) FROM examples WHERE id = ?"
        for (flac,) in self._database.execute(query, [example_id]).fetchall():
            waveform = decode_example(flac)
            if waveform is not None:
                return waveform
            log.warning("%s: example %d is damaged, and is ignored.", self.directory, example_id)
            self.damaged_example_ids.add(example_id)
        return np.zeros(SAMPLE_RATE_HZ, np.float32)

    def read_embedding(self, example_id: int, cache_key: str) -> bytes | None:
        """Return an example's cached embedding, or None."""
        query = "SELECT CAST(code AS BLOB) FROM codes WHERE example = ? AND maker = ?"
        rows = self._database.execute(query, (example_id, cache_key)).fetchall()
        return rows[0][0] if rows else None

    def write_embeddings(self, cache_key: str, embeddings: Mapping[int, bytes]) -> None:
        """Cache embeddings by example id. They can be recomputed, so the revision does not change."""
        insert = "INSERT OR REPLACE INTO codes SELECT id, ?, ? FROM examples WHERE id = ?"
        rows = [(cache_key, embedding, example_id) for example_id, embedding in embeddings.items()]
        with self._database:
            self._database.executemany(insert, rows)

    def enroll_examples(self, kind: EntryKind, examples: Iterable[tuple[str, FloatArray]]) -> None:
        """Add (name, waveform) pairs atomically."""
        rows = [(normalize_name(name), *encode_example(waveform)) for name, waveform in examples]
        upsert = f"{INSERT_ENTRY_SQL} ON CONFLICT DO UPDATE SET status = ?3 RETURNING id"
        with self._begin_revision() as database:
            for name, digest, flac in rows:
                self._retire_expired_name(kind, name)
                (entry_id,) = database.execute(upsert, (kind, name, EntryStatus.ENROLLED)).fetchone()
                database.execute(INSERT_EXAMPLE_SQL, (entry_id, digest, flac))

    def restore_example(self, kind: EntryKind, name: str, status: str, digest: str, flac: bytes) -> None:
        """Add an encoded example from a damaged library, under its original name and status."""
        with self._begin_revision() as database:
            database.execute(f"{INSERT_ENTRY_SQL} ON CONFLICT DO NOTHING", (kind, name, status))
            select = "SELECT NULL, id, ?, ? FROM entries WHERE kind = ? AND name = ?"
            database.execute(f"INSERT OR IGNORE INTO examples {select}", (digest, flac, kind, name))

    def create_theme(
        self, waveform: FloatArray, embedding: CachedEmbedding | None = None, *, max_unconfirmed_count: int
    ) -> str:
        """Add an unconfirmed theme and return its name. The oldest ones over the limit are deleted."""
        example = encode_example(waveform)
        with self._begin_revision() as database:
            name = self._allocate_theme_name()
            entry_id = database.execute(INSERT_ENTRY_SQL, ("theme", name, EntryStatus.UNCONFIRMED)).lastrowid
            self._insert_example(entry_id, example, embedding)
            oldest = "SELECT id FROM entries WHERE status = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
            delete = f"DELETE FROM entries WHERE id IN ({oldest})"
            database.execute(delete, (EntryStatus.UNCONFIRMED, max_unconfirmed_count))
        return name

    def reserve_theme_numbers(self, last_number: int) -> None:
        """Number new themes above `last_number`, so that they do not reuse the names of a lost library."""
        with self._database:
            self._database.execute("UPDATE state SET learned = ?1 WHERE learned < ?1", [last_number])

    def confirm_theme(
        self, theme: LibraryEntry, waveform: FloatArray | None, embedding: CachedEmbedding | None = None
    ) -> None:
        """Mark a theme as learned, and add `waveform` as an example, unless it was enrolled meanwhile."""
        update = "UPDATE entries SET status = ? WHERE id = ? AND status != ?"
        with self._begin_revision() as database:
            cursor = database.execute(update, (EntryStatus.LEARNED, theme.id, EntryStatus.ENROLLED))
            if cursor.rowcount and waveform is not None:
                self._insert_example(theme.id, encode_example(waveform), embedding)

    def rename_entry(self, entry: LibraryEntry, name: str) -> None:
        """Rename an entry and mark it as enrolled."""
        update = "UPDATE entries SET name = ?, status = ? WHERE id = ?"
        try:
            with self._begin_revision() as database:
                self._record_former_name(entry, successor=entry)
                self._retire_expired_name(entry.kind, normalize_name(name))
                database.execute(update, (normalize_name(name), EntryStatus.ENROLLED, entry.id))
        except sqlite3.IntegrityError:
            raise InputError(
                f"{self.directory}: {name!r} is taken; merge the two, or choose another name"
            ) from None

    def merge_entries(self, sources: Sequence[LibraryEntry], target: LibraryEntry) -> None:
        """Move the examples of `sources` to `target`, delete them, and mark `target` as enrolled."""
        with self._begin_revision() as database:
            update = "UPDATE entries SET status = ? WHERE id = ?"
            if not database.execute(update, (EntryStatus.ENROLLED, target.id)).rowcount:
                raise InputError(
                    f"{self.directory}: {target.name!r} has just been removed; see station library list"
                )
            for source in sources:
                if source.id == target.id:
                    continue
                self._record_former_name(source, successor=target)
                move = "UPDATE OR IGNORE examples SET entry = ? WHERE entry = ?"
                database.execute(move, (target.id, source.id))
                database.execute("DELETE FROM entries WHERE id = ?", [source.id])

    def remove_entries(self, entries: Sequence[LibraryEntry]) -> None:
        """Delete entries with their examples."""
        with self._begin_revision() as database:
            for entry in entries:
                self._record_former_name(entry, successor=None)
                database.execute("DELETE FROM entries WHERE id = ?", [entry.id])

    def remove_example(self, entry: LibraryEntry, example_id: int) -> None:
        """Delete one of several examples of an entry."""
        with self._begin_revision() as database:
            rows = database.execute("SELECT id FROM examples WHERE entry = ?", [entry.id]).fetchall()
            if (example_id,) not in rows:
                numbers = ", ".join(str(number) for (number,) in rows[:MAX_LISTED_EXAMPLES])
                raise InputError(
                    f"{self.directory}: {entry.name!r} has no example {example_id}; it has {numbers}"
                )
            if len(rows) == 1:
                raise InputError(
                    f"{self.directory}: {entry.name!r} has no other example; enroll one, or remove the name"
                )
            database.execute("DELETE FROM examples WHERE id = ?", [example_id])

    def replace_learned_themes(
        self,
        themes: Sequence[tuple[Sequence[LibraryEntry], Sequence[tuple[str, bytes]]]],
        removed: Sequence[LibraryEntry],
    ) -> None:
        """Store reclustered themes atomically. Raise InputError if an old one was edited meanwhile.

        Args:
            themes: For each, the old themes that it succeeds, and its encoded examples. It takes the name
                and the id of the first old theme, or else new ones.
            removed: Old themes with no successor.
        """
        with self._begin_revision() as database:
            enrolled_ids = {entry.id for entry in self.list_entries() if entry.status == EntryStatus.ENROLLED}
            replaced = [*removed, *(entry for old_themes, _ in themes for entry in old_themes)]
            if enrolled_ids.intersection(entry.id for entry in replaced):
                raise InputError(f"{self.directory}: a learned theme was edited meanwhile; run this again")
            for entry in removed:
                self._record_former_name(entry, successor=None)
                database.execute("DELETE FROM entries WHERE id = ?", [entry.id])
            for old_themes, examples in themes:
                name = old_themes[0].name if old_themes else self._allocate_theme_name()
                upsert = f"{INSERT_ENTRY_SQL} ON CONFLICT DO UPDATE SET status = ?3 RETURNING id"
                (entry_id,) = database.execute(upsert, ("theme", name, EntryStatus.LEARNED)).fetchone()
                database.execute("DELETE FROM examples WHERE entry = ?", [entry_id])
                database.executemany(INSERT_EXAMPLE_SQL, [(entry_id, *example) for example in examples])
                for entry in old_themes[1:]:
                    self._record_former_name(entry, successor=old_themes[0])
                    database.execute("DELETE FROM entries WHERE id = ?", [entry.id])

    def copy_to_memory(self) -> "Library":
        """Return a copy whose changes are not stored."""
        copy = Library(None)
        self._database.backup(copy._database)
        return copy

    def _is_migrated(self) -> bool:
        return get_format_version(self._database) > 1

    def _allocate_theme_name(self) -> str:
        """Return the next "theme-N" that is neither a current nor a former name."""
        while True:
            increment = "UPDATE state SET learned = learned + 1 RETURNING learned"
            (number,) = self._database.execute(increment).fetchone()
            name = f"theme-{number}"
            if not self._is_name_used(name):
                return name

    def _is_name_used(self, name: str) -> bool:
        query = "SELECT name FROM entries WHERE name = ?1 UNION SELECT name FROM name_history WHERE name = ?1"
        return bool(self._database.execute(query, [name]).fetchall())

    def _insert_example(
        self, entry_id: int | None, example: tuple[str, bytes], embedding: CachedEmbedding | None
    ) -> None:
        cursor = self._database.execute(INSERT_EXAMPLE_SQL, (entry_id, *example))
        if cursor.rowcount and embedding:
            self._database.execute(
                "INSERT OR REPLACE INTO codes VALUES (?, ?, ?)", (cursor.lastrowid, *embedding)
            )

    def _record_former_name(self, entry: LibraryEntry, *, successor: LibraryEntry | None) -> None:
        if entry.kind == "theme":
            self._add_to_history(entry.name, entry.uid, successor.uid if successor else None)

    def _retire_expired_name(self, kind: EntryKind, name: str) -> None:
        """Unconfirmed themes expire without a trace, until a user gives one's name to another theme."""
        match = LEARNED_NAME_PATTERN.fullmatch(name)
        was_issued = kind == "theme" and match and int(match[1]) <= self.get_last_theme_number()
        if was_issued and not self._is_name_used(name):
            self._add_to_history(name, None, None)

    def _add_to_history(self, name: str, uid: str | None, successor_uid: str | None) -> None:
        insert = "INSERT INTO name_history SELECT ?, ?, revision - 1, ? FROM state"
        self._database.execute(insert, (name, uid, successor_uid))

    @contextmanager
    def _begin_revision(self) -> Iterator[sqlite3.Connection]:
        """Run a transaction that starts by incrementing the revision, which acquires the write lock."""
        migrate_database(self._database, MIGRATIONS)
        with self._database:
            self._database.execute("UPDATE state SET revision = revision + 1")
            yield self._database


def _parse_entry(row: EntryRow) -> LibraryEntry:
    entry_id, uid, kind, name, status, example_ids = row
    return LibraryEntry(
        id=entry_id,
        uid=uid,
        kind=kind,
        name=name,
        status=STATUSES_BY_VALUE.get(status, status),
        example_ids=tuple(sorted(map(int, example_ids.split(",")))),
    )


def normalize_name(name: str) -> str:
    """Return `name` in Unicode NFC with single spaces. Raise InputError if it is not a valid name."""
    name = unicodedata.normalize("NFC", " ".join(name.split()))  # macOS file names may be decomposed
    if not name or len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(f"{name[:40]!r}: a name needs 1 to {MAX_NAME_LENGTH} printable characters")
    return name
