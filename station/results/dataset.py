"""A set of stored song events, with its library, corrections, census, runs and deployments."""

import json
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from station.config.schema import Config
from station.core.arrays import BoolArray, IntArray
from station.core.database import is_writable, list_damaged_copies
from station.core.errors import InputError
from station.core.partial_events import AnySongEvent
from station.identification.features import BandHz
from station.identification.library import Library
from station.results.assignment import extend_assignment
from station.results.corrections_csv import read_corrections_csv
from station.results.filters import SongFilter, select_site_rows, select_songs
from station.results.individual_labels import ClassificationCache
from station.results.labels import Site
from station.results.readers import EventDetail, read_event_file, read_stored_events
from station.results.results_store import ResultsStore, SavedCensus
from station.results.season import SeasonResults
from station.results.song_reader import SongSnapshot, has_change_log, read_snapshot
from station.results.song_table import SongTable
from station.results.theme_aliases import find_theme_aliases
from station.storage.event_store import EventStore
from station.storage.paths import (
    CLIPS_FILENAME,
    CORRECTIONS_FILENAME,
    RESULTS_FILENAME,
    STORE_FILENAME,
    get_library_path,
)
from station.storage.records import Run

log = logging.getLogger(__name__)


class EventDataset:
    """A storage directory, a JSON Lines file or the results of `station-tools archive`.

    It holds no connection between calls, so any one thread at a time may use it.
    """

    def __init__(
        self, path: Path, config: Config, library_directory: Path | None = None, only: str | None = None
    ) -> None:
        """`only` selects one station, site or deployment. The library defaults to the store's own."""
        self.path = path.parent if path.name == STORE_FILENAME else path
        self.config = config
        self.only = only
        self.is_store = (self.path / STORE_FILENAME).is_file()
        self._check_path(path)
        self.corrections_path = self._get_sidecar_path(CORRECTIONS_FILENAME)
        self.results = ResultsStore(self._get_sidecar_path(RESULTS_FILENAME))
        if not library_directory and get_library_path(self.path).is_file():
            library_directory = get_library_path(self.path).parent
        self.library_directory = library_directory
        self._logged_numbers: set[int] = set()  # of damaged records
        self._snapshot: SongSnapshot | None = None
        self._census: SavedCensus | None = None
        self._classifications = ClassificationCache()

    @property
    def input_paths(self) -> list[Path]:
        """The files that an output must not replace."""
        return [self.path, self.corrections_path, self.results.path]

    @cached_property
    def band_hz(self) -> BandHz:
        """The detection band of the latest deployment, or else of the config."""
        bands_hz = [tuple(snapshot["detect"]["band_hz"]) for snapshot in self.read_deployments().values()]
        return bands_hz[-1] if bands_hz else self.config.detect.band_hz

    @contextmanager
    def open_library(self) -> Iterator[Library | None]:
        """Yield the library, if there is one."""
        with Library(self.library_directory) if self.library_directory else nullcontext() as library:
            yield library

    @contextmanager
    def open_store(self, purpose: str, *, writing: bool = False) -> Iterator[EventStore]:
        """Yield the event store. `purpose` names what a file of events lacks, for the error."""
        if not self.is_store:
            raise InputError(f"{self.path}: events alone do not hold {purpose}; name a store")
        with EventStore(self.path, writing=writing) as store:
            yield store
            damaged_numbers = store.list_damaged_numbers()
        if not self._logged_numbers.issuperset(damaged_numbers):
            self._logged_numbers.update(damaged_numbers)
            log.warning(
                "%s: %d damaged record(s) are left out, such as number %d. Run station salvage.",
                self.path,
                len(damaged_numbers),
                damaged_numbers[0],
            )

    def load_season(self, *, rereads_songs: bool = False) -> SeasonResults:
        """Return the current state, with the latest census. Only the songs that have changed are read."""
        summary = self.results.read_summary()
        if summary and not (self._census and self._census.assignment.summary == summary):
            self._census = self.results.read_census()
        census = self._census
        previous = self._snapshot or (census.snapshot if census else None)
        self._snapshot = self._read_snapshot(None if rereads_songs else previous)
        songs = self._snapshot.songs
        with self.open_library() as library:
            theme_names = library.read_theme_names() if library else None
        counted_keys = census.snapshot.songs.key if census else songs.key[:0]
        return SeasonResults(
            songs=songs,
            assignment=extend_assignment(songs, counted_keys, census.assignment if census else None),
            snapshots=self.read_deployments(),
            theme_names=theme_names,
            listed_names=read_corrections_csv(self.corrections_path),
            log=self.results.list_corrections(),
            classifications=self._classifications,
        )

    def update_census(self, *, saves_file: bool = False) -> SeasonResults:
        """Like `load_season`, with a new census unless the latest is current.

        It is saved where that is possible, so that birds keep their identifiers: in a store, and beside a
        file that has corrections or if `saves_file`.
        """
        season = self.ensure_census(self.load_season(rereads_songs=self._lacks_change_log()))
        self._warn_about_listed_songs(season)
        assert self._snapshot
        self._census = SavedCensus(snapshot=self._snapshot, assignment=season.assignment)
        is_requested = self.is_store or saves_file or self.results.path.exists()
        is_saved = self.results.read_summary() == season.assignment.summary
        if is_requested and is_writable(self.results.path) and not is_saved:
            try:
                self.results.write_census(self._census, season.list_current_names())
            except sqlite3.OperationalError as error:
                log.warning(
                    "%s: the census is not saved (%s), so new birds may be renamed.", self.results.path, error
                )
        return season

    def ensure_census(self, season: SeasonResults) -> SeasonResults:
        """Return `season` with a census of its present songs and corrections, which is not saved."""
        if season.is_census_current:
            return season
        with self.open_library() as library:
            return season.run_census(find_theme_aliases(library, self.config))

    def select_songs(self, season: SeasonResults, song_filter: SongFilter | None = None) -> BoolArray:
        """Return which songs are a bird's, are of `only` and pass the filter."""
        self.check_only(season)
        return select_songs(season, song_filter or SongFilter()) & select_site_rows(season, self.only)

    def check_clips(self) -> None:
        """Raise InputError if `path` has no clip database."""
        if not (self.path / CLIPS_FILENAME).is_file():
            raise InputError(
                f"{self.path}: holds no {CLIPS_FILENAME}; name a store of run or analyze --store"
            )

    def check_only(self, season: SeasonResults) -> None:
        """Raise InputError if `only` selects neither a song nor a run."""
        if self.only and not select_site_rows(season, self.only).any() and not self.read_runs(season):
            raise InputError(
                f"{self.path}: has no station, site or deployment {self.only!r}; see station sites"
            )

    def read_events(
        self, season: SeasonResults, is_selected: BoolArray, detail: EventDetail = EventDetail.AVAILABLE
    ) -> Iterator[tuple[int, AnySongEvent]]:
        """Yield the row and the stored event of each selected song. It is not corrected."""
        numbers = season.songs.number
        row = 0
        for number, event in self._read_numbered_events(detail, numbers[~is_selected]):
            while row < len(numbers) and numbers.item(row) < number:
                row += 1
            if row == len(numbers):
                return
            if is_selected[row] and season.songs.id.item(row) == event.id.encode():
                yield row, event

    def read_runs(self, season: SeasonResults) -> list[tuple[Site, Run]]:
        """Return the runs of `only`, with their sites, in order of time. A file of events has none."""
        if not self.is_store:
            return []
        with self.open_store("the hours listened") as store:
            runs = sorted(store.list_values(Run), key=lambda run: run.time)
        return [
            (site, run)
            for site, run in zip(season.find_run_sites(runs), runs, strict=True)
            if self.only in (None, *site, site.format_label(), run.deployment)
        ]

    def read_deployments(self) -> dict[str, dict[str, Any]]:
        """Return the snapshots by id, the oldest first. A file of events has none."""
        if not self.is_store:
            return {}
        with self.open_store("deployments") as store:
            return store.read_deployments()

    def _lacks_change_log(self) -> bool:
        """Version 0.1.0 revises songs without a trace, so they must all be read again."""
        if not self.is_store:
            return False
        with self.open_store("songs") as store:
            return not has_change_log(store)

    def _get_sidecar_path(self, filename: str) -> Path:
        return self.path / filename if self.is_store else self.path.absolute().with_suffix(f".{filename}")

    def _check_path(self, path: Path) -> None:
        if self.is_store:
            for copy_path in list_damaged_copies(self.path / STORE_FILENAME):
                log.warning("The songs in %s are left out until you run station salvage.", copy_path)
        elif self.path.is_dir() and not any(self.path.glob("*.parquet")):
            raise InputError(f"{path}: holds no {STORE_FILENAME}; name a store, or a file of events")
        elif path.is_fifo():
            raise InputError(f"{path}: a pipe cannot be read twice; save the events to a file")

    def _read_snapshot(self, previous: SongSnapshot | None) -> SongSnapshot:
        if self.is_store:
            with self.open_store("songs") as store:
                return read_snapshot(store, self.path, previous)
        if self._snapshot and previous:
            return self._snapshot
        return SongSnapshot(
            songs=SongTable.from_events(read_event_file(self.path, EventDetail.PARTIAL)), cursor=None
        )

    def _read_numbered_events(
        self, detail: EventDetail, skipped_numbers: IntArray
    ) -> Iterator[tuple[int, AnySongEvent]]:
        """A store's skipped records are not decoded. All others are, so that damaged ones are reported."""
        if not self.is_store:
            yield from read_event_file(self.path, detail)
            return
        with self.open_store("songs") as store:
            records = store.select_records(
                "+kind = 'song' AND number NOT IN (SELECT value FROM json_each(?)) ORDER BY number",
                json.dumps(skipped_numbers.tolist()),
            )
            yield from read_stored_events(records, self.path, detail)

    def _warn_about_listed_songs(self, season: SeasonResults) -> None:
        song_ids = list(season.listed_names)
        absent_ids = [song_ids[index] for index in np.flatnonzero(season.songs.find_id_rows(song_ids) < 0)]
        if absent_ids:
            log.warning(
                "%s: %d of its songs are not among these, such as %r.",
                self.corrections_path,
                len(absent_ids),
                min(absent_ids),
            )
