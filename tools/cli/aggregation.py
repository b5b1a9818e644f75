"""`station-tools archive` and `collect`."""

import logging
import sys
from collections.abc import Iterator
from dataclasses import asdict
from datetime import tzinfo
from operator import itemgetter
from pathlib import Path
from typing import Any

import click

import station
from station.cli.application import create_stop_event
from station.cli.options import (
    PATH,
    config_option,
    library_option,
    recorder_time_zone_option,
    store_option,
)
from station.cli.output import Column, OutputRecord, stream_records
from station.core.errors import InputError
from station.core.progress import report_progress

log = logging.getLogger(__name__)

ARCHIVE_COLUMNS = [
    Column(heading="songs", get_cell=itemgetter("songs"), width=7, justify="right"),
    Column(heading="recording", get_cell=lambda result: result["problem"] or result["recording"]),
]


@click.command("archive")
@click.argument("directories", type=PATH, nargs=-1, required=True, metavar="DIRECTORY...")
@store_option
@click.option("--out", "output_path", type=PATH, metavar="RESULTS", help="A directory for Parquet files.")
@config_option
@library_option
@click.option(
    "--workers", "worker_count", type=click.IntRange(1, 1024), metavar="N", help="[default: one per core]"
)
@click.option(
    "--scheduler", "scheduler_address", metavar="ADDRESS", help="A Dask cluster that sees the same files."
)
@recorder_time_zone_option
def analyze_archive(
    directories: tuple[Path, ...],
    store_directory: Path | None,
    output_path: Path | None,
    config_path: Path | None,
    library_directory: Path | None,
    worker_count: int | None,
    scheduler_address: str | None,
    time_zone: tzinfo | None,
) -> None:
    """Analyse directories of recordings in parallel, on Dask."""
    if worker_count and scheduler_address:
        raise click.UsageError("give either --workers or --scheduler")
    if not (store_directory or output_path):
        raise click.UsageError("give --store, --out or both")
    from station.config.loader import load_analysis_config
    from station_tools.aggregation.archive import analyze_directories, store_directories

    config = load_analysis_config(config_path)
    options: dict[str, Any] = {
        "library_directory": library_directory,
        "time_zone": time_zone,
        "scheduler_address": scheduler_address,
        "worker_count": worker_count,
    }
    if store_directory:
        results = store_directories(directories, config, store_directory, output_path, **options)
    else:
        assert output_path
        results = analyze_directories(directories, config, output_path, **options)
    failure_count = 0

    def generate_records() -> Iterator[OutputRecord]:
        nonlocal failure_count
        for result in results:
            failure_count += result.problem is not None
            yield asdict(result)

    stream_records(generate_records(), ARCHIVE_COLUMNS)
    if failure_count:
        log.warning("%d could not be read, and are listed. Correct them, and run this again.", failure_count)
        sys.exit(1)


@click.command("collect")
@click.argument("store_directory", type=PATH, metavar="STORE")
@config_option
def collect_stations(store_directory: Path, config_path: Path | None) -> None:
    """Replicate every station on the broker into one store."""
    stop_event = create_stop_event()
    from station_tools.aggregation.collector import Collector

    mqtt_config = station.load_config(config_path).mqtt
    if not mqtt_config:
        raise InputError("no broker to collect from: give a config with mqtt.host")
    with Collector(store_directory, mqtt_config) as collector, report_progress("Songs", None) as advance:
        for song_count in collector.process_batches(stop_event):
            advance(song_count)
