"""Open, create and migrate the station's SQLite files, and quarantine damaged ones."""

import itertools
import logging
import os
import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import quote

from station.core.errors import CorruptDatabaseError, InputError, StorageError
from station.core.outputs import write_atomically

log = logging.getLogger(__name__)

DEFAULT_TIMEOUT_S = 30.0
STORAGE_ERRORS = (sqlite3.DatabaseError, OSError, StorageError)
DAMAGE_REMEDY = "restore a backup, or start the station and then run station salvage"


def open_database(
    path: Path | None, migrations: Sequence[str], *, writing: bool, timeout_s: float = DEFAULT_TIMEOUT_S
) -> sqlite3.Connection:
    """Open a versioned database. With no `path`, it is in memory.

    Args:
        migrations: SQL scripts. Script n turns format version n into n + 1, so the first creates the tables.
            Released scripts never change.
        writing: Create or migrate the file. Otherwise it is left as it is, so read queries must work on
            every released version.
    """
    if path is None:
        database = sqlite3.connect(":memory:")
        migrate_database(database, migrations)
        return database
    try:
        if not path.exists() and any(path.parent.glob(f"{path.name}-*")):
            raise CorruptDatabaseError(f"{path}: is missing, but its journal is not; {DAMAGE_REMEDY}")
        if writing and not path.exists():
            _create_database(path, migrations)
        with ExitStack() as on_error:
            database = on_error.enter_context(closing(connect_database(path, timeout_s)))
            version = get_format_version(database)
            if version <= 0:
                raise CorruptDatabaseError(f"{path}: has no Chingolo tables; {DAMAGE_REMEDY}")
            if version > len(migrations):
                raise InputError(f"{path}: written by a newer Chingolo; upgrade this one")
            database.execute("PRAGMA synchronous = FULL")  # a commit survives a power loss
            if writing:
                migrate_database(database, migrations)
            on_error.pop_all()
    except sqlite3.DatabaseError as error:
        if is_corruption(error):
            raise CorruptDatabaseError(f"{path}: {error}; {DAMAGE_REMEDY}") from None
        raise StorageError(f"{path}: {error}; check its permissions, its locks and the free space") from None
    return database


def connect_database(path: Path, timeout_s: float = DEFAULT_TIMEOUT_S) -> sqlite3.Connection:
    """Connect to an existing file, also on read-only media."""
    # Files are created atomically, so an empty one was truncated. SQLite would delete its write-ahead log.
    if path.is_file() and not path.stat().st_size:
        raise CorruptDatabaseError(f"{path}: is empty; {DAMAGE_REMEDY}")
    uri = f"file:{quote(os.fsencode(path.absolute()))}"  # Path.as_uri imports all of urllib.request
    if is_writable(path):
        return sqlite3.connect(f"{uri}?mode=rw", timeout=timeout_s, uri=True)
    database = sqlite3.connect(f"{uri}?mode=ro", timeout=timeout_s, uri=True)
    try:
        get_format_version(database)
    except sqlite3.OperationalError:
        # WAL mode needs a -shm file, which cannot be created here. Without one, no writer is active.
        database.close()
        if Path(f"{path}-shm").exists() or Path(f"{path}-journal").exists():
            raise
        options = "vfs=unix-none" if Path(f"{path}-wal").exists() else "immutable=1"
        database = sqlite3.connect(f"{uri}?mode=ro&{options}", uri=True)
        database.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the WAL index in memory
    return database


def is_writable(path: Path) -> bool:
    """Return whether the database `path` and its journal can be created or changed."""
    return os.access(path.absolute().parent, os.W_OK) and (not path.exists() or os.access(path, os.W_OK))


def enable_write_ahead_log(database: sqlite3.Connection) -> None:
    """Keep readers, such as a backup, from blocking the daemon."""
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 250; PRAGMA journal_size_limit = 1500000"
    )


def is_corruption(error: Exception) -> bool:
    """Return whether `error` shows a corrupt file, rather than a locked, full or read-only one."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return isinstance(error, CorruptDatabaseError) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def list_damaged_copies(path: Path, state: str = "damaged") -> list[Path]:
    """Return the quarantined copies of the database `path`. `state` is "damaged" or "salvaged"."""
    return sorted({copy.parent / path.name for copy in path.parent.glob(f"{state}-*/{path.name}*")})


def find_unused_directory(parent: Path, stem: str) -> Path:
    """Return the first of stem-1, stem-2 ... that does not exist in `parent`."""
    candidates = (parent / f"{stem}-{number}" for number in itertools.count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


def quarantine_database(path: Path) -> None:
    """Move a damaged database and its journals into a new directory beside it."""
    directory = find_unused_directory(path.parent, "damaged")
    directory.mkdir()
    for file in sorted(path.parent.glob(f"{path.name}*"), reverse=True):  # the database itself last
        file.rename(directory / file.name)
    log.error("%s is damaged. It was moved to %s, and a new one is created.", path, directory)


def get_format_version(database: sqlite3.Connection) -> int:
    """Return the number of migrations that have been applied."""
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _create_database(path: Path, migrations: Sequence[str]) -> None:
    with (
        write_atomically(path, overwrite=False) as temporary_path,
        closing(sqlite3.connect(temporary_path)) as database,
    ):
        database.execute("PRAGMA journal_mode = OFF")
        database.executescript(f"{migrations[0]}; PRAGMA user_version = 1")


def migrate_database(database: sqlite3.Connection, migrations: Sequence[str]) -> None:
    """Apply each pending script in a transaction of its own."""
    version = get_format_version(database)
    while version < len(migrations):
        try:
            database.executescript(
                f"BEGIN IMMEDIATE; {migrations[version]}; PRAGMA user_version = {version + 1}; COMMIT"
            )
        except sqlite3.OperationalError:
            database.rollback()
            if get_format_version(database) == version:  # otherwise another process has just migrated it
                raise
        version = get_format_version(database)
