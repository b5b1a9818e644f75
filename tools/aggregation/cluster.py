"""Connect to a Dask cluster, and turn the failures of its tasks into errors of their recordings."""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import dask.config
from distributed import Client, Future, KilledWorker, LocalCluster

from station.core.errors import InputError
from station.core.memory import retain_freed_memory

T = TypeVar("T")

CONNECT_TIMEOUT_S = 10
# By default Dask profiles itself 100 times a second, for a dashboard that is not served.
DASK_SETTINGS = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "500ms"}
SETTINGS_CHANGED = "the library, a model or the version changed; freeze them"


@contextmanager
def connect_cluster(scheduler_address: str | None, worker_count: int) -> Iterator[Client]:
    """Yield a client of the scheduler, or else of a new local cluster of `worker_count` processes."""
    logging.getLogger("distributed").setLevel(logging.ERROR)
    with dask.config.set(DASK_SETTINGS), ExitStack() as stack:
        try:
            cluster = scheduler_address or stack.enter_context(
                LocalCluster(
                    n_workers=worker_count,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    # A worker logs an error if its heartbeat coincides with the shutdown.
                    silence_logs=logging.CRITICAL,
                )
            )
            client = stack.enter_context(Client(cluster, timeout=CONNECT_TIMEOUT_S))
        except (OSError, ValueError) as error:
            raise InputError(
                f"{scheduler_address}: no Dask scheduler answers ({error}); check --scheduler"
            ) from None
        yield client


def call_on_worker(function: Callable[[], T], output_path: Path) -> T | InputError:
    """Return the result of `function`, which writes `output_path`, or why it failed."""
    retain_freed_memory()
    try:
        return function()
    except InputError as error:
        return error
    except sqlite3.DatabaseError as error:
        return InputError(f"{output_path}: {error}; check that the workers can reach it, and the free space")
    except OSError as error:
        path = error.filename or output_path
        return InputError(f"{path}: {error.strerror}; check that the workers can reach it")


def wait_for_result(future: Future, recording_path: Path) -> Any:
    """Return a task's result, or an InputError if it killed its workers."""
    try:
        return future.result()
    except KilledWorker:
        return InputError(f"{recording_path}: every worker that read it died; try station analyze")
