"""Analyse many recordings into a store or a Parquet file each, and resume where an earlier run stopped."""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

from station.audio.discovery import find_recordings, log_mappings
from station.audio.recording import Recording
from station.config.schema import Config
from station.core.errors import InputError
from station.core.outputs import write_atomically
from station.core.progress import report_progress
from station.identification.library import Library
from station.ingestion.recording_store import RecordingStore
from station.pipeline.batch import Batch, log_missing_start_times, resolve_time_zone
from station_tools.aggregation.jobs import Job, compute_settings_digest, run_jobs
from station_tools.aggregation.parquet import count_events, write_events
from station_tools.aggregation.staging_jobs import stage_recordings

SETTINGS_FILENAME = "_settings"  # Parquet readers skip names that start with an underscore


@dataclass(frozen=True, kw_only=True)
class RecordingResult:
    """The outcome for one recording. `station-tools archive` prints these fields."""

    recording: str | None
    songs: int | None = None
    problem: str | None = None


def analyze_directories(
    directories: Sequence[Path],
    config: Config,
    output_directory: Path,
    *,
    library_directory: Path | None = None,
    time_zone: tzinfo | None = None,
    scheduler_address: str | None = None,
    worker_count: int | None = None,
) -> Iterator[RecordingResult]:
    """Yield the unreadable recordings, then those that were already done, and then the rest as they end."""
    library_directory = library_directory and library_directory.absolute()
    with Library(library_directory) if library_directory else nullcontext() as library:
        settings_digest = compute_settings_digest(config, library)
    recordings, errors = _find_all_recordings(directories, config)
    time_zone = resolve_time_zone(time_zone, config)
    log_missing_start_times(recordings, time_zone)

    jobs: dict[Path, Job] = {}  # by output path, so that copies of a recording are analysed once
    for recording in recordings:
        try:
            job = Job(
                recording=recording,
                start=recording.get_start(time_zone),
                config=config,
                library_directory=library_directory,
                settings_digest=settings_digest,
                output_path=output_directory.absolute() / f"{recording.compute_fingerprint()}.parquet",
            )
            jobs.setdefault(job.output_path, job)
        except InputError as error:
            errors.append(error)
    if not jobs:
        raise errors[0]
    _record_settings(output_directory, f"{settings_digest} {time_zone}")
    log_mappings(recordings, config)

    yield from (RecordingResult(recording=None, problem=str(error)) for error in errors)
    yield from _run_remaining_jobs(
        list(jobs.values()), scheduler_address, worker_count or os.cpu_count() or 1
    )


def store_directories(
    directories: Sequence[Path],
    config: Config,
    store_directory: Path,
    output_directory: Path | None,
    *,
    library_directory: Path | None = None,
    time_zone: tzinfo | None = None,
    scheduler_address: str | None = None,
    worker_count: int | None = None,
) -> Iterator[RecordingResult]:
    """Write a store, and Parquet files of its events. Yield the unreadable recordings, then the rest."""
    recordings, errors = _find_all_recordings(directories, config)
    if not recordings:
        raise errors[0]
    batch = Batch(
        recordings=recordings, errors=errors, time_zone=resolve_time_zone(time_zone, config), is_logged=True
    )
    with (
        Library(library_directory) if library_directory else nullcontext() as library,
        RecordingStore(store_directory, config, library) as store,
    ):
        if output_directory:
            _record_settings(output_directory, f"{store.settings} {batch.time_zone}")
        tasks = store.plan_tasks(batch)
        batch.log_recordings(config)
        yield from (RecordingResult(recording=None, problem=str(error)) for error in batch.errors)
        results = stage_recordings(store, tasks, scheduler_address, worker_count or os.cpu_count() or 1)
        for task, error in store.commit_recordings(results):
            if error:
                yield RecordingResult(recording=str(task.recording.path), problem=str(error))
                continue
            events = store.list_events(task)
            if output_directory:
                with write_atomically(output_directory / f"{task.source}.parquet") as temporary_path:
                    write_events(iter(events), temporary_path)
            yield RecordingResult(recording=str(task.recording.path), songs=len(events))


def _find_all_recordings(
    directories: Sequence[Path], config: Config
) -> tuple[list[Recording], list[InputError]]:
    all_recordings = []
    all_errors = []
    for directory in directories:
        recordings, errors = find_recordings(directory.absolute(), config)
        all_recordings += recordings
        all_errors += errors
    return all_recordings, all_errors


def _record_settings(directory: Path, settings: str) -> None:
    """Refuse to mix the results of different settings in one directory."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / SETTINGS_FILENAME
    if not path.exists() or not any(directory.glob("*.parquet")):
        path.write_text(settings, "utf-8")
    elif path.read_text("utf-8") != settings:
        raise InputError(
            f"{directory}: was made with another config, library, zone or version; name a new --out"
        )


def _run_remaining_jobs(
    jobs: Sequence[Job], scheduler_address: str | None, worker_count: int
) -> Iterator[RecordingResult]:
    remaining_jobs = []
    for job in jobs:
        event_count = count_events(job.output_path)
        if event_count is None:
            remaining_jobs.append(job)
        else:
            yield RecordingResult(recording=str(job.recording.path), songs=event_count)
    if not remaining_jobs:
        return
    with report_progress("Analysing", sum(job.recording.duration_s for job in remaining_jobs)) as advance:
        for job, result in run_jobs(remaining_jobs, scheduler_address, worker_count):
            advance(job.recording.duration_s)
            if isinstance(result, InputError):
                yield RecordingResult(recording=str(job.recording.path), problem=str(result))
            else:
                yield RecordingResult(recording=str(job.recording.path), songs=result)
