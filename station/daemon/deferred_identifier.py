"""The daemon's identification, which can be deferred, and which survives any fault of the library."""

import logging
import time
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

from station.config.schema import Config
from station.core.database import (
    STORAGE_ERRORS,
    is_corruption,
    is_writable,
    list_damaged_copies,
    quarantine_database,
)
from station.core.errors import get_error_cause
from station.core.events import Identification
from station.detection.speech_screen import ScreenedAudio
from station.identification.features import SongFeatures
from station.identification.identifier import SongIdentifier
from station.identification.library import MAX_LEARNED_THEMES, Library
from station.storage.event_store import EventStore
from station.storage.failover import LOCK_TIMEOUT_S
from station.storage.identifiers import reserve_theme_generation
from station.storage.paths import get_library_path
from station.storage.records import Record

log = logging.getLogger(__name__)

RETRY_INTERVAL_S = 10.0


class DeferredIdentifier:
    """A song that the library could not identify has no `library_revision`, and is identified later."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._path = get_library_path(config.storage.directory)
        self._error: str | None = None
        self._retry_time = 0.0
        self._is_read_only = False
        self._library = Library(None)  # an empty fallback while the file cannot be read
        self._identifier = SongIdentifier(config, self._library)
        self._open_library()
        if self._library.directory is None and not self._error:  # a damaged file was quarantined
            self._open_library()

    @property
    def model_paths(self) -> dict[str, Path]:
        """The loaded models, by role."""
        return self._identifier.model_paths

    def close(self) -> None:
        """Close the library."""
        self._library.close()

    def list_problems(self) -> list[str]:
        """Return what is wrong with the library, for the status."""
        problems = [f"the library is unavailable or read-only ({self._error})"] if self._error else []
        if self._library.damaged_example_ids:
            problems.append(
                f"{len(self._library.damaged_example_ids)} damaged example(s) in the library are ignored"
            )
        with suppress(*STORAGE_ERRORS):
            if self._config.storage.learn and self._library.is_full:
                problems.append(
                    f"the library has its limit of {MAX_LEARNED_THEMES} learned themes, remove some"
                )
            if list_damaged_copies(self._path):
                problems.append("a damaged library was set aside, run station salvage")
        return problems

    def recover_library(self) -> None:
        """Open the library again after a fault, if that is due."""
        if (self._error or self._library.directory is None) and time.monotonic() >= self._retry_time:
            self._open_library()

    def identify_song(
        self, audio: ScreenedAudio, features: SongFeatures, song_date: date | None = None
    ) -> Identification:
        """Identify a song. After a failed write to the library, retry without learning."""
        try:
            identification = self._identifier.identify_song(audio, features, song_date)
        except STORAGE_ERRORS as error:
            was_learning = self._identifier.is_learning
            self._handle_error(error)
            return self.identify_song(audio, features, song_date) if was_learning else Identification()
        return identification if self._library.directory else replace(identification, library_revision=None)

    def identify_deferred_song(self, store: EventStore) -> bool:
        """Identify the oldest deferred song, if any. Its audio is gone, so it creates no theme."""
        is_available = self._library.directory and time.monotonic() >= self._retry_time
        event = store.find_unidentified_song() if is_available else None
        if not event:
            return False
        serialized_features = store.read_features(event.id) or b""
        try:
            features = SongFeatures.from_bytes(serialized_features, self._config.detect.band_hz)
            event = event.replace_identification(self._identifier.identify_features(features, event.species))
        except STORAGE_ERRORS as error:
            self._handle_error(error)
            return False
        except ValueError as error:
            log.error("Song %s stays unidentified: %s.", event.id, error)
        revised = replace(event, revision=event.revision + 1)
        store.put_records([Record.from_value(revised, is_unidentified=False)])
        return True

    def _open_library(self) -> None:
        try:
            if self._library.directory is None or (self._is_read_only and is_writable(self._path)):
                self._load_library()
            if self._config.storage.learn:
                self._library.check_writable()
                self._identifier.is_learning = True
                self._identifier.save_embeddings()
        except STORAGE_ERRORS as error:
            self._handle_error(error)
        else:
            self._error = None

    def _load_library(self) -> None:
        is_new = not self._path.exists()
        try:
            self._set_library(Library(self._path.parent, create=True, timeout_s=LOCK_TIMEOUT_S))
            self._is_read_only = not is_writable(self._path)
            if not self._is_read_only:
                reserve_theme_generation(self._config.storage.directory, self._library, is_new=is_new)
            if self._identifier.theme_matcher:
                # Fill the cached property now, so that the first song is not delayed.
                _ = self._identifier.theme_matcher.open_set_threshold
        except STORAGE_ERRORS:
            self._set_library(Library(None))
            raise

    def _set_library(self, library: Library) -> None:
        self._library.close()
        self._library = library
        self._identifier.is_learning = False
        self._identifier.set_library(library)

    def _handle_error(self, error: Exception) -> None:
        self._identifier.is_learning = False
        self._error = get_error_cause(error)
        self._retry_time = time.monotonic() + RETRY_INTERVAL_S
        is_disconnected = getattr(error, "sqlite_errorname", "").startswith("SQLITE_IOERR")
        if is_corruption(error) or is_disconnected:
            self._set_library(Library(None))
        if is_corruption(error):
            with suppress(OSError):
                quarantine_database(self._path)
                self._error = None
                self._retry_time = 0.0
