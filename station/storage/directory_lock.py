"""Keep two processes from writing one storage directory."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from station.core.errors import StorageError


class DirectoryLockedError(StorageError):
    """Another daemon, analysis or collector uses the directory."""


@contextmanager
def acquire_directory_lock(directory: Path) -> Iterator[None]:
    """Create and lock a storage directory. Locking the directory itself works on a read-only disk too."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise StorageError(
            f"{directory}: {error.strerror}; set storage.directory to a writable directory"
        ) from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DirectoryLockedError(
                f"{directory}: another station is running here, or another analysis; stop it first"
            ) from None
        yield
    finally:
        os.close(descriptor)
