"""Keep a copy of another library in a store, so that the store alone explains the names of its songs."""

import logging
from collections.abc import Collection
from pathlib import Path

from station.core.constants import LIBRARY_DIRECTORY_NAME
from station.core.database import find_unused_directory
from station.core.errors import InputError
from station.core.outputs import write_atomically
from station.identification.library import LIBRARY_FILENAME, Library
from station.storage.backup import copy_database
from station.storage.event_store import EventStore
from station.storage.paths import get_library_path

log = logging.getLogger(__name__)

COPY_KEY = "library copy"


def copy_library(library: Library, store: EventStore, directory: Path, sources: Collection[str]) -> None:
    """Make the library of the store in `directory` a copy of `library`, unless `library` is unchanged.

    Raises InputError if a song that is not of `sources`, and so will not be replaced, would lose its theme.
    """
    if not library.directory:
        return
    target = get_library_path(directory)
    source_path = str(library.directory.resolve())
    digest = library.compute_digest()
    last_copy = store.get_metadata(COPY_KEY) or {}
    if target.exists():
        with Library(target.parent) as own_library:
            own_digest = own_library.compute_digest()
            is_empty = not (own_library.list_entries() or own_library.get_last_theme_number())
        if digest in (own_digest, last_copy.get("digest")):
            store.put_metadata(COPY_KEY, {"path": source_path, "digest": digest})
            return
        if not is_empty and last_copy != {"path": source_path, "digest": own_digest}:
            _check_songs(library, store, directory, sources)
            kept_in = target.parent.rename(
                find_unused_directory(directory, f"former-{LIBRARY_DIRECTORY_NAME}")
            )
            log.warning("%s replaces the store's library, which was moved to %s.", library.directory, kept_in)
    target.parent.mkdir(exist_ok=True)
    with write_atomically(target) as temporary_path:
        copy_database(library.directory / LIBRARY_FILENAME, temporary_path)
    store.put_metadata(COPY_KEY, {"path": source_path, "digest": digest})


def _check_songs(library: Library, store: EventStore, directory: Path, sources: Collection[str]) -> None:
    for record in store.read_songs():
        song = record.value
        if song.theme and song.theme.name and song.source not in sources:
            raise InputError(
                f"{directory}: has songs that another library than {library.directory} named; "
                f"enroll the examples in {directory / LIBRARY_DIRECTORY_NAME} and omit --library, "
                "or name a new --store"
            )
