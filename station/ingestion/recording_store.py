"""Write recordings into a storage directory, each in one transaction."""

import logging
import os
import shutil
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from station.config.schema import Config
from station.core.errors import InputError
from station.core.events import Clock, SongEvent
from station.core.progress import report_progress
from station.core.text import make_printable
from station.identification.library import Library
from station.identification.loading import create_identifier
from station.ingestion.history import INDIVIDUAL_COUNTER_KEY, create_location_revisions
from station.ingestion.planning import AnalysisSettings, plan_tasks
from station.ingestion.song_sequence import SongSequence
from station.ingestion.staging import RecordingTask, StagedRecording, stage_recording
from station.ingestion.store_library import copy_library
from station.pipeline.array_check import REVISABLE_SONG_COUNT
from station.pipeline.batch import Batch
from station.pipeline.event_builder import EventBuilder
from station.pipeline.sites import resolve_site
from station.storage.clip_store import ClipStore
from station.storage.clip_writer import MIN_FREE_FOR_CLIPS_BYTES
from station.storage.directory_lock import acquire_directory_lock
from station.storage.event_store import OPENED_KEY, EventStore
from station.storage.identifiers import reserve_theme_generation
from station.storage.paths import STAGING_DIRECTORY_NAME, get_library_path
from station.storage.recording_index import RecordingEntry, RecordingIndex
from station.storage.records import Record, Run, Snapshot, StopReason

log = logging.getLogger(__name__)

UNKNOWN_START = datetime.fromtimestamp(0, UTC)  # `Run.time` is never null; `clock.trusted` is then false
StagingResult = tuple[RecordingTask, InputError | None]


class RecordingStore(ExitStack):
    """Holds the lock of a storage directory. Without `library`, the store's own identifies the songs."""

    def __init__(
        self,
        directory: Path,
        config: Config,
        library: Library | None,
        classifier: str | os.PathLike[str] | None = None,
        *,
        learn: bool = False,
    ) -> None:
        super().__init__()
        self._directory = directory
        self._staging_directory = directory.absolute() / STAGING_DIRECTORY_NAME
        with ExitStack() as stack:
            stack.enter_context(acquire_directory_lock(directory))
            self._store = stack.enter_context(EventStore(directory, writing=True))
            if self._store.is_replica:
                raise InputError(f"{directory}: is a collector's store; name another directory with --store")
            self._store.database.execute("PRAGMA secure_delete = ON")  # or salvage finds replaced records
            self._store.put_metadata(OPENED_KEY, time.time())
            self._clips = stack.enter_context(closing(ClipStore(directory, config.storage.clips_mb)))
            self.library = library or stack.enter_context(_open_own_library(directory))
            library_path = (self.library.directory or Path()).resolve()
            self._has_own_library = library_path == get_library_path(directory).parent.resolve()
            is_learning = learn or (config.storage.learn and not library)
            config = resolve_site(config, self._store.read_deployments())
            self.identifier = create_identifier(config, self.library, classifier, learn=False)
            self.builder = EventBuilder(config, self.identifier)
            self.settings = AnalysisSettings(
                deployment_id=self.builder.deployment.id,
                # A library that grows with the store is applied again by `station reprocess` instead.
                library_digest=None
                if self._has_own_library or is_learning
                else self.library.compute_digest(),
                is_learning=is_learning,
                has_clips=bool(config.storage.clips_mb),
                minutes_per_day=config.storage.minutes_per_day if config.storage.clips_mb else 0.0,
            )
            self.push(stack.pop_all())
        self._index = RecordingIndex(self._store)
        self._clip_problem: str | None = None

    def plan_tasks(self, batch: Batch) -> list[RecordingTask]:
        """Return a task per distinct recording of `batch`, and delete the staging files of any others."""
        tasks = plan_tasks(batch, self._store, self.settings, self._staging_directory)
        if tasks and not self._has_own_library:
            sources = {source for task in tasks for source in (task.source, *task.parts)}
            copy_library(self.library, self._store, self._directory, sources)
            if self.settings.is_learning:
                self.callback(copy_library, self.library, self._store, self._directory, sources)
        self._staging_directory.mkdir(exist_ok=True)
        names = {task.staging_path.name for task in tasks if not task.is_stored}
        for path in self._staging_directory.iterdir():
            if path.name.removesuffix("-wal").removesuffix("-shm") not in names:
                path.unlink()
        return tasks

    def commit_recordings(self, results: Iterable[StagingResult]) -> Iterator[StagingResult]:
        """Commit staged recordings in order. Yield each once the array check can no longer revise it."""
        pending: deque[tuple[StagingResult, int]] = deque()
        checked_count = 0
        delay_count = REVISABLE_SONG_COUNT if self.builder.array_checker else 0
        for task, error in results:
            if not (error or task.is_stored):
                checked_count += sum(event.evidence is not None for event in self._commit_recording(task))
            pending.append(((task, error), checked_count))
            while pending and checked_count - pending[0][1] >= delay_count:
                yield pending.popleft()[0]
        shutil.rmtree(self._staging_directory)
        yield from (result for result, _ in pending)

    def list_events(self, task: RecordingTask) -> list[SongEvent]:
        """Return the songs of a committed recording."""
        entry = self._index.find_entry(task.source)
        return self._index.list_songs(entry) if entry else []

    @cached_property
    def _sequence(self) -> SongSequence:
        return SongSequence(self.builder, self.identifier, self._store, self._directory)

    def _commit_recording(self, task: RecordingTask) -> list[SongEvent]:
        old_entries = self._index.list_overlapping_entries(task.source, task.parts)
        old_songs = [song for entry in old_entries for song in self._index.list_songs(entry)]
        old_runs = list(filter(None, (self._store.find_value(Run, entry.source) for entry in old_entries)))
        revisions = [song.revision for song in old_songs] + [run.revision for run in old_runs]
        revision = max(revisions, default=-1) + 1
        # A recording that has grown starts with the same takes, unless earlier ones were added.
        aligned_sources = {
            entry.source for entry in old_entries if entry.parts[0] in (task.parts[0], task.source)
        }
        aligned_songs = [song for song in old_songs if song.source in aligned_sources]
        with closing(StagedRecording(task)) as staged:
            events, revised_events = self._sequence.finish_songs(
                staged, aligned_songs, is_learning=task.is_learning
            )
            events = [replace(event, revision=revision) for event in events]
            entry = RecordingEntry(
                source=task.source,
                parts=task.parts,
                settings_digest=task.settings_digest,
                song_ids=[event.id for event in events],
                sampled_fraction=task.sampled_fraction,
            )
            self._replace_clips(staged, events, entry, old_entries)
            run = self._create_run(task, revision)
            with self._store.database:
                self._store.write_record(Record.from_value(Snapshot.from_deployment(self.builder.deployment)))
                for record in create_location_revisions(self._store, revised_events):
                    self._store.write_record(record)
                for event in events:
                    features = staged.read_features(event.id)
                    record = Record.from_value(event, features=features, is_unidentified=False)
                    self._store.write_record(record, overwrite=True)
                self._store.write_record(Record.from_value(run), overwrite=True)
                self._delete_replaced([*old_songs, *old_runs], [*events, run])
                for old_entry in old_entries:
                    self._index.delete_entry(old_entry)
                self._index.write_entry(entry)
                self._store.write_metadata(
                    {INDIVIDUAL_COUNTER_KEY: self.builder.tracker.last_individual_number}
                )
        task.staging_path.unlink()
        return events

    def _replace_clips(
        self,
        staged: StagedRecording,
        events: Sequence[SongEvent],
        entry: RecordingEntry,
        old_entries: Sequence[RecordingEntry],
    ) -> None:
        """The clips are in another database, so the old entries are first marked as unfinished."""
        with self._store.database:
            for old_entry in old_entries:
                self._index.write_entry(replace(old_entry, settings_digest=None))
        entries = [*old_entries, entry]
        song_ids = (song_id for each_entry in entries for song_id in each_entry.song_ids)
        self._clips.delete_recordings([each_entry.source for each_entry in entries], song_ids)
        if not self.settings.has_clips:
            return
        problem = None
        if self._clips.is_over_budget:
            problem = "the clips exceed storage.clips_mb"
        elif shutil.disk_usage(self._directory).free < MIN_FREE_FOR_CLIPS_BYTES:
            problem = f"under {MIN_FREE_FOR_CLIPS_BYTES // 10**6} MB are free"
        else:
            self._clips.insert_clips(staged.read_clips(events))
        if problem and problem != self._clip_problem:
            log.warning("%s: %s, so no clips are added.", self._directory, problem)
        self._clip_problem = problem

    def _delete_replaced(self, old: Sequence[SongEvent | Run], new: Sequence[SongEvent | Run]) -> None:
        kept_keys = {(value.id, value.station) for value in new}
        for value in old:
            if (value.id, value.station) not in kept_keys:
                self._store.delete_value(value)

    def _create_run(self, task: RecordingTask, revision: int) -> Run:
        is_dated = task.start is not None
        return Run(
            id=task.source,
            station=self.builder.config.station.id,
            deployment=self.builder.deployment.id,
            time=task.start.astimezone(UTC) if task.start else UNKNOWN_START,
            clock=Clock(
                boot=task.source,
                uptime_s=0.0,
                sample=0,
                trusted=is_dated,
                source="recording" if is_dated else None,
            ),
            seconds=round(task.recording.duration_s, 3),
            dropouts=0,
            ended_by=StopReason.END_OF_RECORDING.describe(),
            revision=revision,
            recording=make_printable(task.recording.path),
        )


def store_batch(
    batch: Batch,
    directory: Path,
    config: Config,
    library: Library | None,
    classifier: str | os.PathLike[str] | None,
    *,
    learn: bool,
) -> Iterator[SongEvent]:
    """Like `Batch.generate_events`, but store each recording, or read its events if it is already stored."""
    with RecordingStore(directory, config, library, classifier, learn=learn) as store:
        batch.log_recordings(config)
        song_count = 0
        for task, error in store.commit_recordings(_stage_recordings(store, store.plan_tasks(batch))):
            if error:
                batch.errors.append(error)
                continue
            events = store.list_events(task)
            song_count += len(events)
            yield from events
    batch.log_result_count(song_count, "songs")
    batch.raise_errors()


def _stage_recordings(store: RecordingStore, tasks: Sequence[RecordingTask]) -> Iterator[StagingResult]:
    duration_s = sum(task.recording.duration_s for task in tasks if task.needs_staging)
    with report_progress("Analysing", duration_s) as advance:
        for task in tasks:
            try:
                if task.needs_staging:
                    stage_recording(task, store.builder, store.identifier, advance)
            except InputError as error:
                yield task, error
            else:
                yield task, None


def _open_own_library(directory: Path) -> Library:
    path = get_library_path(directory)
    is_new = not path.exists()
    library = Library(path.parent, create=True)
    reserve_theme_generation(directory, library, is_new=is_new)
    return library
