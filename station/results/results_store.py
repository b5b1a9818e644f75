"""results.sqlite: the log of corrections, and the latest census with the columns of its songs."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from station.core.database import DEFAULT_TIMEOUT_S, is_corruption, open_database
from station.core.errors import CorruptDatabaseError
from station.results.assignment import Assignment, CensusSummary
from station.results.categorical import Categorical
from station.results.corrections import ANCHOR_DTYPE, Correction
from station.results.song_reader import SongSnapshot, StoreCursor
from station.results.song_table import CATEGORICAL_COLUMNS, BirdId, SongTable

# `content` and `categories` are JSON. `array` is a raw numpy array, which large pages read faster.
MIGRATIONS = (
    """
    PRAGMA page_size = 65536;
    CREATE TABLE corrections (number INTEGER PRIMARY KEY AUTOINCREMENT, content TEXT NOT NULL);
    CREATE TABLE anchors (number INTEGER PRIMARY KEY REFERENCES corrections, array BLOB NOT NULL);
    CREATE TABLE columns (name TEXT PRIMARY KEY, dtype TEXT NOT NULL, categories BLOB, array BLOB NOT NULL);
    CREATE TABLE notes (name TEXT PRIMARY KEY, content BLOB NOT NULL)
    """,
)
CATEGORY_TYPES = CATEGORICAL_COLUMNS | {"census_individual": BirdId}


@dataclass(frozen=True, kw_only=True)
class SavedCensus:
    """A census, with the songs that it counted."""

    snapshot: SongSnapshot
    assignment: Assignment


@dataclass(frozen=True, kw_only=True)
class CurrentNames:
    """What the daemon needs to publish the names that the results show."""

    individuals: list[tuple[BirdId, str]]
    themes: dict[str, str]  # by theme id


class ResultsStore:
    """Each call is one transaction. Until the first write there is no file, and reads find nothing."""

    def __init__(self, path: Path, timeout_s: float = DEFAULT_TIMEOUT_S) -> None:
        self.path = path
        self._timeout_s = timeout_s

    def list_corrections(self) -> list[Correction]:
        """Return the log, the oldest first, including the corrections that were undone."""
        query = "SELECT number, content, array FROM corrections JOIN anchors USING (number) ORDER BY number"
        with self._open_database() as database:
            return [
                replace(
                    msgspec.json.decode(content, type=Correction),
                    number=number,
                    anchors=np.frombuffer(array, ANCHOR_DTYPE),
                )
                for number, content, array in database.execute(query)
            ]

    def add_correction(self, correction: Correction, names: CurrentNames) -> Correction:
        """Append to the log, and return the correction with its number."""
        with self._open_database(writing=True) as database:
            cursor = database.execute("INSERT INTO corrections VALUES (NULL, ?)", [_encode_entry(correction)])
            assert cursor.lastrowid
            row = (cursor.lastrowid, correction.anchors.tobytes())
            database.execute("INSERT INTO anchors VALUES (?, ?)", row)
            _write_note(database, "names", names)
        return replace(correction, number=cursor.lastrowid)

    def mark_undone(self, correction: Correction, time: datetime, names: CurrentNames) -> None:
        """Withdraw a correction. It stays in the log."""
        with self._open_database(writing=True) as database:
            row = (_encode_entry(replace(correction, undone=time)), correction.number)
            database.execute("UPDATE corrections SET content = ? WHERE number = ?", row)
            _write_note(database, "names", names)

    def read_current_names(self) -> CurrentNames:
        """Return the names as of the latest census or correction."""
        with self._open_database() as database:
            names: CurrentNames | None = _read_note(database, "names", CurrentNames)
        return names or CurrentNames(individuals=[], themes={})

    def read_summary(self) -> CensusSummary | None:
        """Return the latest census without its songs."""
        with self._open_database() as database:
            summary: CensusSummary | None = _read_note(database, "summary", CensusSummary)
        return summary

    def read_census(self) -> SavedCensus | None:
        """Return the latest census."""
        with self._open_database() as database:
            summary = _read_note(database, "summary", CensusSummary)
            if summary is None:
                return None
            cursor = _read_note(database, "cursor", StoreCursor | None)
            columns: dict[str, Any] = {}
            query = "SELECT rowid, name, dtype, categories FROM columns"
            for row_id, name, dtype, categories in database.execute(query).fetchall():
                with database.blobopen("columns", "array", row_id, readonly=True) as blob:
                    columns[name] = np.frombuffer(blob.read(), dtype)
                if categories is not None:
                    values = msgspec.json.decode(categories, type=list[CATEGORY_TYPES[name]])  # type: ignore[valid-type]
                    columns[name] = Categorical(codes=columns[name], values=values)
        assignment = Assignment(
            individual=columns.pop("census_individual"),
            probability=columns.pop("probability"),
            summary=summary,
        )
        snapshot = SongSnapshot(songs=SongTable(**columns), cursor=cursor)
        return SavedCensus(snapshot=snapshot, assignment=assignment)

    def write_census(self, census: SavedCensus, names: CurrentNames) -> None:
        """Replace the latest census."""
        assignment = census.assignment
        columns = census.snapshot.songs.get_columns()
        columns |= {"census_individual": assignment.individual, "probability": assignment.probability}
        with self._open_database(writing=True) as database:
            database.execute("DELETE FROM columns")
            for name, column in columns.items():
                is_categorical = isinstance(column, Categorical)
                array = column.codes if is_categorical else column
                categories = msgspec.json.encode(column.values) if is_categorical else None
                row = (name, array.dtype.str, categories, array.tobytes())
                database.execute("INSERT INTO columns VALUES (?, ?, ?, ?)", row)
            _write_note(database, "summary", assignment.summary)
            _write_note(database, "cursor", census.snapshot.cursor)
            _write_note(database, "names", names)

    @contextmanager
    def _open_database(self, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        path = self.path if writing or self.path.exists() else None
        try:
            with (
                closing(
                    open_database(path, MIGRATIONS, writing=writing, timeout_s=self._timeout_s)
                ) as database,
                database,
            ):
                database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield database
        except (CorruptDatabaseError, sqlite3.DatabaseError, ValueError) as error:
            if isinstance(error, sqlite3.DatabaseError) and not is_corruption(error):
                raise
            raise CorruptDatabaseError(
                f"{self.path}: is damaged; restore it from a backup, or move it away and correct again"
            ) from None


def _encode_entry(correction: Correction) -> str:
    fields = msgspec.to_builtins(replace(correction, anchors=None))
    del fields["number"], fields["anchors"]
    return msgspec.json.encode(fields).decode()


def _write_note(database: sqlite3.Connection, name: str, value: object) -> None:
    database.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, msgspec.json.encode(value)))


def _read_note(database: sqlite3.Connection, name: str, value_type: Any) -> Any:
    rows = database.execute("SELECT content FROM notes WHERE name = ?", [name]).fetchall()
    return msgspec.json.decode(rows[0][0], type=value_type) if rows else None
