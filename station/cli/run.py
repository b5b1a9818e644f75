"""`station run`."""

import gc
from pathlib import Path

import click

from station.cli.application import create_stop_event
from station.cli.options import config_option
from station.cli.output import select_song_columns, stream_records
from station.core.memory import retain_freed_memory


@click.command("run")
@config_option
def run_daemon(config_path: Path | None) -> None:
    """Capture live audio, and store and publish each song."""
    stop_event = create_stop_event()  # before the slow imports, so that an early SIGTERM is a clean stop too
    from station.config.loader import load_capture_config
    from station.daemon.service import Daemon

    retain_freed_memory()
    config = load_capture_config(config_path)
    with Daemon(config, stop_event) as daemon:
        gc.freeze()  # otherwise each collection traverses all modules
        columns = select_song_columns(has_array=bool(config.array.microphones))
        events = daemon.capture_songs()
        try:
            stream_records((event.to_dict() for event in events), columns)
        except OSError:  # standard output is closed or full, which must not stop the station
            for _ in events:
                pass
            raise
