"""The store that the application shows: its latest view, kept current while a page is open."""

import gc
import logging
import math
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from station.core.arrays import BoolArray
from station.core.database import is_writable
from station.core.errors import InputError
from station.core.memory import release_freed_memory
from station.identification.library import LIBRARY_FILENAME
from station.results.assignment import extend_assignment
from station.results.dataset import EventDataset
from station.results.season import SeasonResults
from station.results.site_summary import summarize_sites
from station.storage.paths import CLIPS_FILENAME, SAMPLES_DIRECTORY_NAME, STORE_FILENAME, get_library_path
from station_tools.reporting.season_view import SeasonView
from station_tools.web.audio_sources import AudioSources
from station_tools.web.census_process import run_census_process
from station_tools.web.health import StatusBoard
from station_tools.web.preview import load_preview

log = logging.getLogger(__name__)

Signature = dict[Path, tuple[int, int]]  # the modification time and size of each file

STORE_ERRORS = (InputError, OSError, sqlite3.DatabaseError)
IDLE_FACTOR = 8  # a reload or a census is followed by a pause this many times as long
QUICK_LOAD_S = 0.1  # a request waits for a reload that is expected to be shorter
MAX_OVERDUE_S = 5.0  # a request also waits if no page has been open to prompt a reload
MIN_CENSUS_INTERVAL_S = 30.0
FIRST_VIEW_TIMEOUT_S = 1.5


@dataclass(frozen=True, kw_only=True)
class WorkspaceState:
    """One consistent state of the store."""

    view: SeasonView
    has_audio: BoolArray
    version: str
    is_preview: bool  # it has only the latest songs


class Workspace:
    """Its methods may be called from any thread. It does nothing while no page is open."""

    def __init__(
        self,
        dataset: EventDataset,
        *,
        broker_statuses: StatusBoard | None = None,
        runs_census: bool = True,
        recordings_directory: Path | None = None,
        samples_directory: Path | None = None,
    ) -> None:
        """With `broker_statuses`, the store is only a temporary copy of a broker's messages."""
        self.dataset = dataset
        self.is_temporary = broker_statuses is not None
        self.statuses = broker_statuses or StatusBoard(dataset.path)
        self.is_writable = not self.is_temporary and is_writable(dataset.results.path)
        self.samples_directory = samples_directory or dataset.path / SAMPLES_DIRECTORY_NAME
        self.audio = AudioSources(dataset, recordings_directory, uses_recordings=not self.is_temporary)
        self.is_census_pending = False
        self._runs_census = runs_census and not self.is_temporary
        self._problems: dict[str, str] = {}  # by task
        self._lock = threading.RLock()  # of the dataset and the state
        self._state: WorkspaceState | None = None
        self._signature: Signature = {}
        self._load_duration_s = 0.0
        self._next_load_time = -math.inf  # monotonic
        self._next_census_time = -math.inf
        self._unsaved_census: SeasonResults | None = None  # of a read-only store
        self._has_garbage = False
        self._stop_event = threading.Event()
        self._loaded_event = threading.Event()
        self._reload_request = threading.Event()
        self._census_request = threading.Event()
        self._census_thread = threading.Thread(target=self._serve_census_requests)

    def __enter__(self) -> Self:
        threading.Thread(target=self._serve_reload_requests, daemon=True).start()
        self._census_thread.start()
        self.request_update()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self.request_update()
        self._census_thread.join()

    @property
    def problem(self) -> str | None:
        """Why the view or the census could not be updated."""
        return next(iter(self._problems.copy().values()), None)

    @property
    def latest_state(self) -> WorkspaceState | None:
        """The state as it was last loaded, or None until the first load has finished."""
        return self._state

    def request_update(self) -> None:
        """Look for changes in the background."""
        self._reload_request.set()
        self._census_request.set()

    def get_state(self) -> WorkspaceState | None:
        """Return the state for a page, or None while a large store is read for the first time."""
        self._loaded_event.wait(FIRST_VIEW_TIMEOUT_S)
        is_overdue = time.monotonic() > self._next_load_time + MAX_OVERDUE_S
        if self._state and (self._load_duration_s < QUICK_LOAD_S or is_overdue):
            self._run_task(self._reload_if_changed, "load")
        return self._state

    @contextmanager
    def change_store(self) -> Iterator[Callable[[SeasonResults], None]]:
        """Lock the dataset, and yield a function that publishes the season after a correction."""
        if not self.is_writable:
            raise InputError(f"{self.dataset.path}: is read-only; correct a writable copy")
        if not self._state or self._state.is_preview:
            raise InputError(f"{self.dataset.path}: is still being read; try again when all songs are shown")
        with self._lock:
            signature = self._read_signature()
            results_path = self.dataset.results.path

            def publish_season(season: SeasonResults) -> None:
                self._publish_season(season, signature | {results_path: _read_file_state(results_path)})
                self._next_load_time = time.monotonic() + IDLE_FACTOR * self._load_duration_s

            yield publish_season

    def _serve_reload_requests(self) -> None:
        while self._reload_request.wait() and not self._stop_event.is_set():
            self._reload_request.clear()
            if time.monotonic() >= self._next_load_time:
                self._run_task(self._reload_if_changed, "load")
            self._loaded_event.set()
            if self._has_garbage:
                self._has_garbage = False
                gc.collect()  # a view and its sites refer to each other
                release_freed_memory()

    def _serve_census_requests(self) -> None:
        while self._census_request.wait() and not self._stop_event.is_set():
            self._census_request.clear()
            self._run_task(self._update_census, "census")

    def _run_task(self, task: Callable[[], None], name: str) -> None:
        try:
            task()
        except STORE_ERRORS as error:
            if self._problems.get(name) != str(error) and not self._stop_event.is_set():
                log.error("%s", error)
            self._problems[name] = str(error)

    def _reload_if_changed(self) -> None:
        with self._lock:
            start_time = time.monotonic()
            signature = self._read_signature()
            previous = self._state
            if signature == self._signature or (
                previous and previous.is_preview and "census" not in self._problems
            ):
                self._next_load_time = max(self._next_load_time, start_time)
                return
            if get_library_path(self.dataset.path).is_file() and not self.dataset.library_directory:
                self.dataset.library_directory = get_library_path(self.dataset.path).parent
            preview = load_preview(self.dataset) if self._runs_census and not previous else None
            if preview:
                self._publish_view(preview, is_preview=True)
            else:
                self._publish_season(self._load_season(), signature)
            self._problems.pop("load", None)
            self._load_duration_s = time.monotonic() - start_time if previous else 0
            self._next_load_time = time.monotonic() + IDLE_FACTOR * self._load_duration_s

    def _load_season(self) -> SeasonResults:
        season = self.dataset.load_season()
        counted = self._unsaved_census
        if not counted:
            return season
        return replace(
            season, assignment=extend_assignment(season.songs, counted.songs.key, counted.assignment)
        )

    def _publish_season(self, season: SeasonResults, signature: Signature) -> None:
        self._publish_view(SeasonView(season, summarize_sites(self.dataset, season)), is_preview=False)
        self._signature = signature

    def _publish_view(self, view: SeasonView, *, is_preview: bool) -> None:
        has_audio = self.audio.find_audible_songs(view)
        self._has_garbage = self._state is not None
        self._state = WorkspaceState(
            view=view, has_audio=has_audio, version=uuid.uuid4().hex, is_preview=is_preview
        )

    def _update_census(self) -> None:
        state = self._state
        if not (self._runs_census and state):
            return
        season = state.view.season
        self.is_census_pending = state.is_preview or (len(season.songs) > 0 and not season.is_census_current)
        start_time = time.monotonic()
        if not self.is_census_pending or start_time < self._next_census_time:
            return
        signature = self._read_signature()
        try:
            counted = run_census_process(self.dataset, self._stop_event)
        finally:
            pause_s = max(MIN_CENSUS_INTERVAL_S, IDLE_FACTOR * (time.monotonic() - start_time))
            self._next_census_time = time.monotonic() + pause_s
        if not counted:
            return
        self._problems.pop("census", None)
        with self._lock:
            if self.is_writable:  # corrections may have been made meanwhile
                signature = self._read_signature()
                counted = self.dataset.load_season()
            else:
                self._unsaved_census = counted
            self._publish_season(counted, signature)
        self._census_request.set()

    def _read_signature(self) -> Signature:
        dataset = self.dataset
        library_path = get_library_path(dataset.path)
        databases = [
            dataset.path / STORE_FILENAME,
            dataset.path / CLIPS_FILENAME,
            dataset.library_directory / LIBRARY_FILENAME if dataset.library_directory else library_path,
        ]
        logs = [path.with_name(f"{path.name}-wal") for path in databases]
        paths = [*databases, *logs, dataset.results.path, dataset.corrections_path]
        return {path: _read_file_state(path) for path in paths}


def _read_file_state(path: Path) -> tuple[int, int]:
    """An empty file counts as absent, since each reader creates and deletes an empty write-ahead log."""
    with suppress(FileNotFoundError):
        status = path.stat()
        if status.st_size:
            return status.st_mtime_ns, status.st_size
    return 0, 0
