"""Run a census in a process of its own, where it does not hold the interpreter lock of the pages."""

import multiprocessing
import os
import signal
import sqlite3
import threading
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from station.config.schema import Config
from station.core.errors import InputError
from station.results.dataset import EventDataset
from station.results.season import SeasonResults

STOP_POLL_INTERVAL_S = 0.2
NICENESS = 10  # a daemon on the same machine goes first


def run_census_process(dataset: EventDataset, stop_event: threading.Event) -> SeasonResults | None:
    """Return the result of `update_census`, or None if `stop_event` was set. A failure is an InputError."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    arguments = (sender, dataset.path, dataset.config, dataset.library_directory)
    process = context.Process(target=_update_census, args=arguments, daemon=True)
    process.start()
    sender.close()
    try:
        while not receiver.poll(STOP_POLL_INTERVAL_S):
            if stop_event.is_set():
                return None
        result: SeasonResults | str = receiver.recv()
    except EOFError:
        raise InputError(
            f"{dataset.path}: the census did not finish; run station census to see why"
        ) from None
    finally:
        process.kill()
        process.join()
        receiver.close()
    if isinstance(result, str):
        raise InputError(result)
    return result


def _update_census(sender: Connection, path: Path, config: Config, library_directory: Path | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group
    if hasattr(os, "nice"):  # Windows has none
        os.nice(NICENESS)
    try:
        season = EventDataset(path, config, library_directory).update_census()
        sender.send(replace(season))  # without its cached columns
    except (InputError, OSError, sqlite3.DatabaseError) as error:
        sender.send(str(error))
