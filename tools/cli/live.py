"""`station-tools demo`, `review` and `watch`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import station
from station.cli.application import create_stop_event
from station.cli.options import PATH, NumberRange, config_option
from station.cli.output import SONG_COLUMNS, stream_records
from station.core.errors import InputError

if TYPE_CHECKING:
    from station_tools.web.workspace import Workspace

LOOPBACK_HOST = "127.0.0.1"


def add_address_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --host and --port."""
    host = click.option(
        "--host",
        default=LOOPBACK_HOST,
        metavar="HOST",
        help="Address to bind; 0.0.0.0 serves the network, with a token and a QR code.",
    )
    port = click.option(
        "--port", type=click.IntRange(0, 65_535), default=8750, metavar="PORT", help="0 selects a free port."
    )
    return host(port(command))


@click.command("demo")
@click.option(
    "--seconds", "duration_s", type=NumberRange(1, 86_400), default=60, metavar="N", help="Duration."
)
@config_option
def run_demo(duration_s: float, config_path: Path | None) -> None:
    """Run the station on synthetic birds, shown in the browser."""
    from station_tools.demo.runner import generate_demo_events

    with closing(generate_demo_events(station.load_config(config_path).array, duration_s)) as events:
        stream_records(events, SONG_COLUMNS)


@click.command("review")
@click.argument("store_directory", type=PATH, metavar="STORE")
@click.option(
    "--library",
    "library_directory",
    type=PATH,
    metavar="DIRECTORY",
    help="Theme library used to identify the songs. The default is the store's.",
)
@click.option(
    "--recordings",
    "recordings_directory",
    type=PATH,
    metavar="DIRECTORY",
    help="Where the recordings are now, if they have moved since their analysis.",
)
@click.option(
    "--samples",
    "samples_directory",
    type=PATH,
    metavar="DIRECTORY",
    help="Holds the validation samples.  [default: STORE/validation]",
)
@add_address_options
@config_option
def review_store(
    store_directory: Path, host: str, port: int, config_path: Path | None, **directories: Path | None
) -> None:
    """See, hear, correct and validate songs in the browser.

    STORE is a station's storage directory, a backup, or the result of station analyze --store.
    """
    _serve_until_stopped(_open_store_workspace(store_directory, config_path, **directories), host, port)


@click.command("watch")
@click.argument("store_directory", type=PATH, required=False, metavar="[STORE]")
@add_address_options
@config_option
def watch_stations(store_directory: Path | None, host: str, port: int, config_path: Path | None) -> None:
    """Show the songs and the health of every station on the broker.

    With STORE, it is the same as review.
    """
    if store_directory:
        _serve_until_stopped(_open_store_workspace(store_directory, config_path), host, port)
        return
    config = station.load_config(config_path)
    if not config.mqtt:
        raise InputError("nothing to watch: give a config with mqtt.host, or name a store")
    from station_tools.web.broker_copy import open_broker_workspace

    _serve_until_stopped(open_broker_workspace(config), host, port)


def _open_store_workspace(
    store_directory: Path,
    config_path: Path | None,
    library_directory: Path | None = None,
    recordings_directory: Path | None = None,
    samples_directory: Path | None = None,
) -> "Workspace":
    from station.results.dataset import EventDataset
    from station.storage.paths import STORE_FILENAME
    from station_tools.web.workspace import Workspace

    if not (store_directory / STORE_FILENAME).is_file():
        raise InputError(
            f"{store_directory}: holds no {STORE_FILENAME}; "
            "name a station's or a collector's directory, or make one with station analyze --store"
        )
    if recordings_directory and not recordings_directory.exists():
        raise InputError(f"{recordings_directory}: does not exist; name the directory of the recordings")
    dataset = EventDataset(store_directory, station.load_config(config_path), library_directory)
    with dataset.open_store("songs"), dataset.open_library():  # a bad one fails here, not in the page
        return Workspace(
            dataset, recordings_directory=recordings_directory, samples_directory=samples_directory
        )


def _serve_until_stopped(opened_workspace: AbstractContextManager["Workspace"], host: str, port: int) -> None:
    stop_event = create_stop_event()
    with opened_workspace as workspace:  # which reads the store while the server is imported
        from station_tools.web.browser import announce_urls
        from station_tools.web.server import serve_workspace

        with serve_workspace(workspace, host, port) as urls:
            announce_urls(urls)
            stop_event.wait()
