"""Stage a store's recordings on a Dask cluster, in the order in which they are committed."""

import itertools
import threading
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from station.config.schema import Config
from station.core.errors import InputError
from station.core.progress import report_progress
from station.identification.identifier import SongIdentifier
from station.identification.library import Library
from station.ingestion.planning import AnalysisSettings
from station.ingestion.recording_store import RecordingStore, StagingResult
from station.ingestion.staging import RecordingTask, stage_recording
from station.pipeline.event_builder import EventBuilder
from station_tools.aggregation.cluster import (
    SETTINGS_CHANGED,
    call_on_worker,
    connect_cluster,
    wait_for_result,
)

TASKS_AHEAD_PER_THREAD = 8  # of the next to be committed; it bounds the staging files

_thread_state = threading.local()


@dataclass(frozen=True, kw_only=True)
class WorkerSetup:
    """What a worker loads once for all tasks of an invocation. The paths must be valid there too."""

    invocation_id: str
    config: Config
    library_directory: Path
    settings: AnalysisSettings


def stage_recordings(
    store: RecordingStore, tasks: Sequence[RecordingTask], scheduler_address: str | None, worker_count: int
) -> Iterator[StagingResult]:
    """Yield `tasks` in order, each once it is staged or has failed."""
    remaining_tasks = [task for task in tasks if task.needs_staging]
    remaining_sources = {task.source for task in remaining_tasks}
    assert store.library.directory
    setup = WorkerSetup(
        invocation_id=uuid.uuid4().hex,
        config=store.builder.config,
        library_directory=store.library.directory.absolute(),
        settings=store.settings,
    )
    worker_count = min(worker_count, len(remaining_tasks))
    with (
        connect_cluster(scheduler_address, worker_count) if remaining_tasks else nullcontext() as client,
        report_progress("Analysing", sum(task.recording.duration_s for task in remaining_tasks)) as advance,
    ):
        unsubmitted = (
            client.submit(_run_task, setup, task, pure=False) for task in remaining_tasks if client
        )
        futures = deque(itertools.islice(unsubmitted, 1))
        for task in tasks:
            if not client or task.source not in remaining_sources:
                yield task, None
                continue
            max_count = TASKS_AHEAD_PER_THREAD * max(1, worker_count, sum(client.nthreads().values()))
            futures.extend(itertools.islice(unsubmitted, max(0, max_count - len(futures))))
            error = wait_for_result(futures.popleft(), task.recording.path)
            advance(task.recording.duration_s)
            yield task, error


def _run_task(setup: WorkerSetup, task: RecordingTask) -> InputError | None:
    return call_on_worker(partial(_stage_recording, setup, task), task.staging_path)


def _stage_recording(setup: WorkerSetup, task: RecordingTask) -> None:
    builder, identifier, library = _load_models(setup)
    stage_recording(task, builder, identifier, lambda _duration_s: None)
    settings = setup.settings
    has_library_changed = settings.library_digest and settings.library_digest != library.compute_digest()
    if has_library_changed or builder.deployment.id != settings.deployment_id:
        task.staging_path.unlink()
        raise InputError(f"{task.recording.path}: {SETTINGS_CHANGED}")


def _load_models(setup: WorkerSetup) -> tuple[EventBuilder, SongIdentifier, Library]:
    """Reuse this thread's last models, since loading takes longer than a short recording does."""
    if getattr(_thread_state, "setup", None) != setup:
        library = Library(setup.library_directory)
        identifier = SongIdentifier(setup.config, library)
        _thread_state.models = EventBuilder(setup.config, identifier), identifier, library
        _thread_state.setup = setup
    models: tuple[EventBuilder, SongIdentifier, Library] = _thread_state.models
    return models
