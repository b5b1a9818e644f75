"""Localize and identify stored songs again, after a better survey, temperature log or library."""

import json
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from station.core.errors import InputError
from station.core.events import Match, SongEvent, Temperature
from station.core.iteration import split_into_batches
from station.core.progress import track_progress
from station.core.text import make_printable
from station.identification.features import BandHz, SongFeatures
from station.identification.identifier import SongIdentifier
from station.identification.library import EntryStatus, Library
from station.identification.theme_names import ThemeReference
from station.localization.result import UnlocatedReason
from station.pipeline.array_check import CheckedEvent, apply_revisions
from station.pipeline.event_builder import EventBuilder
from station.pipeline.sites import DERIVED_SITE_PATTERN, compute_array_change_m
from station.results.dataset import EventDataset
from station.results.filters import select_site_rows
from station.results.labels import Site, get_stored_site_name
from station.results.readers import EventDetail
from station.results.season import SeasonResults
from station.results.site_summary import summarize_sites
from station.results.song_table import StoredSite
from station.results.temperature_log import TemperatureLog
from station.storage.identifiers import ID_OFFSET_AFTER_DATA_LOSS, count_losses
from station.storage.paths import get_library_path
from station.storage.records import Record, Snapshot

log = logging.getLogger(__name__)

BATCH_SIZE = 500
MAX_SURVEY_CORRECTION_M = 2.5  # of any microphone; a config that differs more is of another array


class Reprocessor:
    """Only the songs of one site are localized again, since the config's survey is of one array."""

    def __init__(
        self,
        dataset: EventDataset,
        temperature_log: TemperatureLog | None,
        *,
        is_library_explicit: bool,
        library: Library | None = None,
    ) -> None:
        """`is_library_explicit` says that the user named the dataset's library. `library` replaces that."""
        self._dataset = dataset
        self._season = dataset.load_season()
        self._site = select_surveyed_site(dataset, self._season)
        self._config = dataset.config
        if self._site:
            station = structs.replace(self._config.station, site=self._site.name)
            self._config = structs.replace(self._config, station=station)
        self._temperature_log = temperature_log
        self._needs_features = dataset.is_store or is_library_explicit
        library = library or (Library(dataset.library_directory) if dataset.library_directory else None)
        self._is_library_complete = is_library_explicit or _has_complete_library(library, dataset.path)
        self._identifier = SongIdentifier(self._config, library)
        self._builder = EventBuilder(self._config, self._identifier)
        entries = library.list_entries() if library else []
        self._theme_statuses = {entry.name: entry.status for entry in entries if entry.kind == "theme"}
        self._other_site_count = 0
        self._no_array_count = 0  # songs with TDOAs, if the config has no array
        self._unlogged_count = 0  # songs for which the log has no temperature
        self._feature_errors = Counter[str]()

    def reprocess_events(self) -> Iterator[SongEvent]:
        """Yield each song localized and identified again, and then log what was left as it was."""
        for checked in apply_revisions(self._read_and_reprocess()):
            yield checked.event
        self._log_summary()

    def save_events(self) -> None:
        """Store each reprocessed song as its next revision, which a daemon publishes."""
        records = (
            Record.from_value(replace(event, revision=event.revision + 1))
            for event in self.reprocess_events()
        )
        song_count = 0
        saved_count = 0
        with self._dataset.open_store("a store to save them in", writing=True) as store:
            if self._builder.localizer and self._site:  # otherwise each song keeps its deployment
                store.put_records([Record.from_value(Snapshot.from_deployment(self._builder.deployment))])
            for batch in split_into_batches(records, BATCH_SIZE):
                song_count += len(batch)
                saved_count += store.put_records(batch)
        log.info("Saved %d songs.", saved_count)
        if saved_count < song_count:
            log.warning(
                "%d songs were revised meanwhile, and not saved. Run this again.", song_count - saved_count
            )

    def _read_and_reprocess(self) -> Iterator[CheckedEvent]:
        with self._dataset.open_store("features") if self._needs_features else nullcontext() as store:
            bands_hz = {
                deployment_id: tuple(snapshot["detect"]["band_hz"])
                for deployment_id, snapshot in self._dataset.read_deployments().items()
            }
            self._dataset.check_only(self._season)
            is_selected = select_site_rows(self._season, self._dataset.only)
            events = self._dataset.read_events(self._season, is_selected, EventDetail.COMPLETE)
            for row, event in track_progress(events, "Songs reprocessed", int(is_selected.sum())):
                assert isinstance(event, SongEvent)
                check_band(self._dataset, bands_hz.get(event.deployment))
                checked = self._relocalize_event(
                    self._rename_theme(event), self._season.labels.site.get_value(row)
                )
                features = store.read_features(event.id) if store else None
                yield replace(checked, event=self._reidentify_event(checked.event, features))

    def _rename_theme(self, event: SongEvent) -> SongEvent:
        theme = event.theme
        if not (theme and theme.name and self._season.theme_names):
            return event
        reference = ThemeReference(theme.name, theme.id, event.library_revision)
        name, theme_id, _ = self._season.theme_names.resolve_theme(reference)
        return replace(event, theme=replace(theme, name=name, id=theme_id))

    def _relocalize_event(self, event: SongEvent, site: Site | None) -> CheckedEvent:
        if event.unlocated == UnlocatedReason.NO_ARRAY or not self._builder.localizer:
            self._no_array_count += event.evidence is not None
            return CheckedEvent(event=event, revised_events={})
        if site == self._site:
            # The new deployment must not change the site of a song that names none.
            stored_site = StoredSite(event.station, event.site, event.deployment, has_array=True)
            event = replace(event, site=get_stored_site_name(stored_site, self._season.deployment_sites))
            return self._builder.relocalize_event(event, self._select_temperature(event))
        self._other_site_count += 1
        return CheckedEvent(event=event, revised_events={})

    def _select_temperature(self, event: SongEvent) -> Temperature:
        """Prefer the log, then the song's own reading. An untrusted time cannot be looked up in a log."""
        is_time_trusted = event.clock is None or event.clock.trusted
        if self._temperature_log:
            time = event.time if is_time_trusted else None
            logged = self._temperature_log.interpolate_temperature(time) if time else None
            if logged:
                return logged
            self._unlogged_count += 1
        source = event.temperature.source
        is_stale = source == "config" or (source == "log" and not is_time_trusted)
        return self._config.array.temperature if is_stale else event.temperature

    def _reidentify_event(self, event: SongEvent, serialized_features: bytes | None) -> SongEvent:
        if not (serialized_features and self._identifier.model_paths):
            return event
        try:
            features = SongFeatures.from_bytes(serialized_features, self._config.detect.band_hz)
        except ValueError as error:
            self._feature_errors[str(error)] += 1
            return event
        identification = self._identifier.identify_features(features, event.species)
        if self._is_theme_lost(event.theme, identification.theme):
            return replace(event, species=identification.species)
        return event.replace_identification(identification)

    def _is_theme_lost(self, stored: Match | None, new: Match | None) -> bool:
        """A theme that an incomplete library lacks is replaced only by a name that a user gave."""
        if self._is_library_complete or not (stored and stored.name) or stored.name in self._theme_statuses:
            return False
        return (
            not (new and new.name)
            or self._theme_statuses.get(new.name, EntryStatus.ENROLLED) != EntryStatus.ENROLLED
        )

    def _log_summary(self) -> None:
        for cause, count in self._feature_errors.items():
            log.warning("%d song(s) keep their names, since for each %s.", count, cause)
        if self._temperature_log and self._unlogged_count:
            log.warning(
                "%s was not applied to %d songs, whose time is untrusted or over an hour from any reading.",
                make_printable(self._temperature_log.path),
                self._unlogged_count,
            )
        if self._no_array_count:
            log.warning(
                "%d songs keep their positions, since the config has no array.microphones.",
                self._no_array_count,
            )
        if self._other_site_count:
            log.warning(
                "%d songs are of another station.id or site, and keep their positions. "
                "If the config is theirs, name their site with --only; see station sites.",
                self._other_site_count,
            )


def check_band(dataset: EventDataset, band_hz: BandHz | None) -> None:
    """Raise InputError if songs that were detected in `band_hz` do not suit the dataset's config."""
    if band_hz and band_hz != dataset.config.detect.band_hz:
        remedy = f"set detect.band_hz to {json.dumps(band_hz)}"
        raise InputError(f"{dataset.path}: detected in another band; {remedy}")


def select_surveyed_site(dataset: EventDataset, season: SeasonResults) -> Site | None:
    """Return the site that the config describes: by its name, by `only`, or else by the nearest geometry."""
    config = dataset.config
    summaries = [
        entry for entry in summarize_sites(dataset, season) if entry.site.station == config.station.id
    ]
    sites = [summary.site for summary in summaries]
    if config.station.site:
        return next((site for site in sites if site.name == config.station.site), None)
    if dataset.only not in (None, config.station.id):
        return sites[0] if len(sites) == 1 else None
    # A named site may have the same geometry as another, so only its name selects it.
    summaries = [
        summary
        for summary in summaries
        if summary.site.name in summary.deployments or DERIVED_SITE_PATTERN.fullmatch(summary.site.name or "")
    ]
    changes_m = {summary.site: compute_array_change_m(summary.array, config.array) for summary in summaries}
    nearest_site = min(changes_m, key=changes_m.__getitem__, default=None)
    return nearest_site if nearest_site and changes_m[nearest_site] <= MAX_SURVEY_CORRECTION_M else None


def _has_complete_library(library: Library | None, directory: Path) -> bool:
    """Return whether the store's library identified its songs, rather than succeeding a lost one."""
    if not library or count_losses(get_library_path(directory)):
        return False
    return library.get_last_theme_number() < ID_OFFSET_AFTER_DATA_LOSS
