"""Analyse one recording per Dask task into a Parquet file."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from distributed import as_completed

import station
from station.audio.recording import Recording
from station.config.schema import Config
from station.core.errors import InputError
from station.core.outputs import write_atomically
from station.identification.identifier import SongIdentifier
from station.identification.library import Library
from station.pipeline.event_builder import EventBuilder
from station_tools.aggregation.cluster import (
    SETTINGS_CHANGED,
    call_on_worker,
    connect_cluster,
    wait_for_result,
)
from station_tools.aggregation.parquet import write_events


@dataclass(frozen=True, kw_only=True)
class Job:
    """All that a worker needs. The paths must be valid there too."""

    recording: Recording
    start: datetime | None
    config: Config
    library_directory: Path | None
    settings_digest: str
    output_path: Path


def compute_settings_digest(config: Config, library: Library | None) -> str:
    """Return a digest of everything but the audio that the events depend on."""
    deployment = EventBuilder(config, SongIdentifier(config, library)).deployment
    settings = f"{deployment.id} {library and library.compute_digest()}"
    return hashlib.sha256(settings.encode()).hexdigest()[:16]


def run_job(job: Job) -> int | InputError:
    """Write one recording's events. Return their number, or why the recording cannot be analysed."""
    return call_on_worker(partial(_analyze_recording, job), job.output_path)


def run_jobs(
    jobs: Sequence[Job], scheduler_address: str | None, worker_count: int
) -> Iterator[tuple[Job, int | InputError]]:
    """Yield each job with its result as it ends. Dask reruns the jobs of a lost worker."""
    with connect_cluster(scheduler_address, min(worker_count, len(jobs))) as client:
        # The longest go first, so that no worker is left with one at the end.
        jobs_by_future = {
            client.submit(run_job, job, pure=False, priority=job.recording.frame_count): job
            for job in sorted(jobs, key=lambda job: -job.recording.frame_count)
        }
        for future in as_completed(jobs_by_future):
            job = jobs_by_future.pop(future)
            yield job, wait_for_result(future, job.recording.path)


def _analyze_recording(job: Job) -> int:
    with Library(job.library_directory) if job.library_directory else nullcontext() as library:
        library_revision = library and library.get_revision()
        settings_digest = compute_settings_digest(job.config, library)
        events = station.analyze_recording(job.recording, job.config, library=library, start=job.start)
        with write_atomically(job.output_path) as temporary_path:
            event_count = write_events(events, temporary_path)
            if settings_digest != job.settings_digest or library_revision != (
                library and library.get_revision()
            ):
                raise InputError(f"{job.recording.path}: {SETTINGS_CHANGED}")
    return event_count
