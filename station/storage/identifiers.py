"""Keep bird and theme numbers unique across the loss of the database that counts them.

Numbers come in generations of ID_OFFSET_AFTER_DATA_LOSS. An empty marker file records each generation
that has been used, so it survives whatever happens to the database and its quarantined copies. A backup
cannot know which numbers were issued after it, nor how often it is restored, so it continues in a random
later generation.
"""

import logging
import random
from contextlib import closing
from pathlib import Path

from station.core.database import connect_database, list_damaged_copies
from station.identification.library import Library
from station.storage.failover import LOCK_TIMEOUT_S
from station.storage.paths import get_library_path

log = logging.getLogger(__name__)

ID_OFFSET_AFTER_DATA_LOSS = 1_000_000
MARKER_DIRECTORY = "generations"
BACKUP_APPLICATION_ID = 0x4348_4250  # in SQLite's header, so that it stays with a file that is restored alone
RESTORE_GENERATION_STEPS = range(100, 10_000)


def mark_as_backup(database_path: Path) -> None:
    """Make the next `reserve_generation` of a copied database start a new generation."""
    _execute_pragma(database_path, f"application_id = {BACKUP_APPLICATION_ID}")


def count_losses(database_path: Path) -> int:
    """Return how many quarantined or salvaged copies of a database there are."""
    return sum(len(list_damaged_copies(database_path, state)) for state in ("damaged", "salvaged"))


def reserve_generation(storage_directory: Path, database_path: Path, last_number: int | None) -> int:
    """Return the number after which new identifiers start.

    Args:
        last_number: The database's own counter, or None if it is new or has lost it.
    """
    directory = storage_directory / MARKER_DIRECTORY
    suffixes = [path.name.rpartition("-")[2] for path in directory.glob(f"{database_path.stem}-*")]
    last_generation = max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=-1)
    loss_count = count_losses(database_path)
    is_restored = _execute_pragma(database_path, "application_id") == [(BACKUP_APPLICATION_ID,)]
    if is_restored:
        generation = max(last_generation, loss_count, (last_number or 0) // ID_OFFSET_AFTER_DATA_LOSS)
        last_number = (
            generation + random.SystemRandom().choice(RESTORE_GENERATION_STEPS)
        ) * ID_OFFSET_AFTER_DATA_LOSS
        log.info("%s is from a backup. New names are numbered from %d.", database_path, last_number + 1)
    elif last_number is None or last_number // ID_OFFSET_AFTER_DATA_LOSS < max(last_generation, loss_count):
        last_number = max(last_generation + 1, loss_count) * ID_OFFSET_AFTER_DATA_LOSS
        if last_number:
            log.warning(
                "%s was lost or replaced. New names are numbered from %d.", database_path, last_number + 1
            )
    directory.mkdir(exist_ok=True)
    (directory / f"{database_path.stem}-{last_number // ID_OFFSET_AFTER_DATA_LOSS}").touch()
    if is_restored:  # after the marker, which protects the numbers until the caller has stored its counter
        _execute_pragma(database_path, "application_id = 0")
    return last_number


def reserve_theme_generation(storage_directory: Path, library: Library, *, is_new: bool) -> None:
    """Apply `reserve_generation` to the store's own library. `is_new` says that it has just been created."""
    last_number = None if is_new else library.get_last_theme_number()
    path = get_library_path(storage_directory)
    library.reserve_theme_numbers(reserve_generation(storage_directory, path, last_number))


def _execute_pragma(database_path: Path, pragma: str) -> list[tuple[object, ...]]:
    with closing(connect_database(database_path, LOCK_TIMEOUT_S)) as database:
        return database.execute(f"PRAGMA {pragma}").fetchall()
