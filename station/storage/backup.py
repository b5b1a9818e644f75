"""Make a consistent copy of a storage directory while the daemon runs."""

import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from station.core.database import connect_database
from station.core.errors import InputError
from station.core.progress import track_progress
from station.identification.library import LIBRARY_FILENAME
from station.storage.identifiers import MARKER_DIRECTORY, mark_as_backup
from station.storage.paths import (
    CORRECTIONS_FILENAME,
    SAMPLES_DIRECTORY_NAME,
    STORE_FILENAME,
    list_database_paths,
)

PAGES_PER_STEP = 256


def create_backup(directory: Path, destination: Path, config_path: Path | None) -> Path:
    """Return a new directory in `destination`, which gets its final name only once it is complete."""
    if not (directory / STORE_FILENAME).is_file():
        raise InputError(f"{directory}: holds no {STORE_FILENAME}; check storage.directory")
    if not destination.is_dir():
        raise InputError(f"{destination}: no such directory; mount the drive first")
    if destination.resolve().is_relative_to(directory.resolve()):
        raise InputError(f"{destination}: is inside storage.directory; name another directory")
    database_paths = [path for path in list_database_paths(directory) if path.is_file()]
    patterns = [CORRECTIONS_FILENAME, "**/damaged-*/*", "**/salvaged-*/*", f"{MARKER_DIRECTORY}/*"]
    patterns.append(f"{SAMPLES_DIRECTORY_NAME}/*/*.*")
    paths = database_paths + [path for pattern in patterns for path in directory.glob(pattern)]
    required_bytes = sum(path.stat().st_size for path in paths)
    if required_bytes > shutil.disk_usage(destination).free:
        raise InputError(
            f"{destination}: has less than the {required_bytes / 1e6:.0f} MB needed; use a larger drive"
        )

    target = destination / datetime.now(UTC).strftime("chingolo-%Y%m%d-%H%M%S")
    temporary_directory = target.with_suffix(".part")
    temporary_directory.mkdir()
    try:
        for path in track_progress(paths, "Copying"):
            copy_path = temporary_directory / path.relative_to(directory)
            copy_path.parent.mkdir(parents=True, exist_ok=True)
            if path in database_paths:
                copy_database(path, copy_path)
                if path.name in (STORE_FILENAME, LIBRARY_FILENAME):
                    mark_as_backup(copy_path)
            else:
                shutil.copyfile(path, copy_path)
        if config_path:
            shutil.copyfile(config_path, temporary_directory / "config.yaml")
        temporary_directory.rename(target)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
    os.sync()  # the drive may be unplugged next
    return target


def copy_database(source: Path, target: Path) -> None:
    """Make a consistent copy of a database that may be in use."""
    try:
        with closing(connect_database(source)) as original, closing(sqlite3.connect(target)) as copy:
            # A file with no write-ahead log is copied in steps, between which the daemon may write.
            has_wal = original.execute("PRAGMA journal_mode").fetchone() == ("wal",)
            original.backup(copy, pages=-1 if has_wal else PAGES_PER_STEP)
            copy.execute("PRAGMA journal_mode = DELETE")  # one file, which opens on read-only media
    except sqlite3.DatabaseError as error:
        raise InputError(f"{source}: not copied ({error}); a drive needs exFAT for files over 4 GB") from None
