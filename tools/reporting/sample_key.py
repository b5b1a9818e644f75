"""The files of a validation sample, and the key that maps its audio files to stored clips."""

from pathlib import Path
from typing import Literal, Self

import msgspec

from station.core.errors import InputError

KEY_FILENAME = "key.json"
PAGE_FILENAME = "index.html"
SONG_TABLE_FILENAME = "songs.csv"
MINUTE_TABLE_FILENAME = "minutes.csv"
MAX_SONG_COUNT = 2000
MAX_MINUTE_COUNT = 200


class SampleKey(msgspec.Struct, frozen=True, kw_only=True):
    """The clip id of each audio file, by filename. The field names are those of key.json."""

    songs: dict[str, str | None]  # None for a decoy
    minutes: dict[str, str]
    format: Literal[1] = 1

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Read the key of the sample in `directory`."""
        path = directory / KEY_FILENAME
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except msgspec.DecodeError as error:
            raise InputError(f"{path}: {error}; restore it, or draw a new sample") from None

    def write_file(self, directory: Path) -> None:
        """Write the key into `directory`."""
        (directory / KEY_FILENAME).write_bytes(msgspec.json.encode(self))


def parse_minute_id(minute_id: str) -> tuple[str, float]:
    """Return the capture run's id, and the minute's start within the run in seconds."""
    run_id, start_s = minute_id.split()
    return run_id, float(start_s)
