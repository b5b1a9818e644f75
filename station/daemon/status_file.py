"""status.json: the daemon's latest status, for `station-tools review` on its storage directory."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from station.mqtt.payloads import Status

STATUS_FILENAME = "status.json"
BLOCK_BYTES = 4096


@dataclass(frozen=True, kw_only=True)
class StationStatus:
    """The content of the file."""

    station: str
    status: Status


def write_status_file(directory: Path, content: StationStatus) -> None:
    """Overwrite one block in place, without a sync. A disk fault is ignored, since the stores report it.

    The kernel merges such writes, and they need no new block, so they also succeed on a full disk.
    """
    with suppress(OSError):
        descriptor = os.open(directory / STATUS_FILENAME, os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            size = max(BLOCK_BYTES, os.fstat(descriptor).st_size)
            os.write(descriptor, msgspec.json.encode(content).ljust(size))
        finally:
            os.close(descriptor)


def read_status_file(directory: Path) -> tuple[StationStatus, float] | None:
    """Return the content and its Unix time of writing, or None if it is absent or being overwritten."""
    path = directory / STATUS_FILENAME
    try:
        return msgspec.json.decode(path.read_bytes(), type=StationStatus), path.stat().st_mtime
    except (OSError, msgspec.DecodeError):
        return None
