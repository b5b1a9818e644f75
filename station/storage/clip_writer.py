"""The daemon's use of the clip store, and of the disk space that clips share with songs."""

import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from station.config.schema import StorageConfig
from station.core.database import STORAGE_ERRORS, is_corruption, list_damaged_copies, quarantine_database
from station.core.errors import InputError, get_error_cause
from station.core.events import SongEvent
from station.detection.speech_screen import ScreenedAudio
from station.storage.audio_sampler import SampledMinute
from station.storage.clip_store import ClipStore
from station.storage.failover import LOCK_TIMEOUT_S
from station.storage.paths import CLIPS_FILENAME

log = logging.getLogger(__name__)

MIN_FREE_FOR_CLIPS_BYTES = 200_000_000
MIN_FREE_FOR_SONGS_BYTES = 2_000_000  # covers the write-ahead logs
RESERVE_FILE_BYTES = 8_000_000  # SQLite needs space for a journal even to delete
RETRY_INTERVAL_S = 10.0
RESERVE_FILENAME = "ballast"


class ClipWriter:
    """A clip that cannot be stored is dropped and reported. A full disk evicts clips only for a song."""

    def __init__(self, config: StorageConfig) -> None:
        self._config = config
        self._reserve_path = config.directory / RESERVE_FILENAME
        self._clips: ClipStore | None = None
        self._error: str | None = None  # of the last write
        self._retry_time = 0.0
        self.recover_files()

    def close(self) -> None:
        """Close the clip store. The next write opens it again."""
        if self._clips:
            self._clips.close()
            self._clips = None

    def list_problems(self) -> list[str]:
        """Return why clips are not being stored, for the status."""
        problems = [f"clips cannot be stored ({self._error})"] if self._error else []
        with suppress(*STORAGE_ERRORS):
            if self._config.clips_mb and self._get_free_bytes() < MIN_FREE_FOR_CLIPS_BYTES:
                problems.append(
                    f"under {MIN_FREE_FOR_CLIPS_BYTES // 10**6} MB are free, so no clips are added"
                )
            if self._config.clips_mb and self._clips and self._clips.is_over_budget:
                problems.append("the clips exceed storage.clips_mb, so none are added")
            if list_damaged_copies(self._config.directory / CLIPS_FILENAME):
                problems.append("a damaged clip store was set aside, run station salvage")
        return problems

    def add_song(self, song: SongEvent, audio: ScreenedAudio) -> None:
        """Store a song's cleaned audio, if the budget and the free space allow it."""
        with self._handle_errors():
            if self._can_add_clips():
                self._open_clips().add_song(song, audio)
                self._error = None

    def add_minute(self, run_id: str, minute: SampledMinute) -> None:
        """Store a random minute, if the budget and the free space allow it."""
        with self._handle_errors():
            if self._can_add_clips():
                self._open_clips().add_minute(run_id, minute.start_s, minute.waveform)
                self._error = None

    def free_space_for_song(self, byte_count: int) -> None:
        """On a full disk, delete the reserve file, or else as many clips as `byte_count` needs."""
        with self._handle_errors():
            if not self._config.directory.is_dir() or self._get_free_bytes() >= MIN_FREE_FOR_SONGS_BYTES:
                return
            if self._reserve_path.exists():
                self._reserve_path.unlink()
            elif (self._config.directory / CLIPS_FILENAME).exists():
                self._open_clips().delete_clips(byte_count)

    def recover_files(self) -> None:
        """Open the clips if they are closed and a retry is due, and restore the reserve file."""
        if self._config.clips_mb and not self._clips and time.monotonic() >= self._retry_time:
            with self._handle_errors():
                self._open_clips().check_writable()
                self._error = None
        with suppress(OSError):
            if not self._reserve_path.exists() and self._get_free_bytes() > 2 * RESERVE_FILE_BYTES:
                with self._reserve_path.open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, RESERVE_FILE_BYTES)

    def _get_free_bytes(self) -> int:
        return shutil.disk_usage(self._config.directory).free

    def _can_add_clips(self) -> bool:
        return bool(self._config.clips_mb) and self._get_free_bytes() >= MIN_FREE_FOR_CLIPS_BYTES

    def _open_clips(self) -> ClipStore:
        if not self._clips:
            self._clips = ClipStore(self._config.directory, self._config.clips_mb, timeout_s=LOCK_TIMEOUT_S)
        return self._clips

    @contextmanager
    def _handle_errors(self) -> Iterator[None]:
        try:
            yield
        except (*STORAGE_ERRORS, InputError) as error:
            self.close()
            self._retry_time = time.monotonic() + RETRY_INTERVAL_S
            self._error = get_error_cause(error)
            if is_corruption(error):
                with suppress(OSError):
                    quarantine_database(self._config.directory / CLIPS_FILENAME)
                    self._error = None
