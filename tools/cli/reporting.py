"""`station-tools report` and `validate`."""

import logging
from pathlib import Path

import click

from station.cli.options import (
    PATH,
    add_dataset_options,
    add_output_option,
    check_command_outputs,
    config_option,
)
from station.cli.output import print_records
from station.cli.results import open_dataset
from station.core.errors import InputError
from station.core.outputs import write_output
from station_tools.reporting.sample_key import KEY_FILENAME, MAX_MINUTE_COUNT, MAX_SONG_COUNT, PAGE_FILENAME

log = logging.getLogger(__name__)


@click.command("report")
@add_dataset_options
@add_output_option("REPORT.html", "A self-contained HTML file.")
@config_option
def write_report(
    events_path: Path,
    library_directory: Path | None,
    only: str | None,
    output_path: Path,
    config_path: Path | None,
) -> None:
    """Write the census and the listening effort as one HTML page.

    EVENTS is a JSON Lines file, a storage directory or an archive's results.
    """
    from station_tools.reporting.report import render_report

    if output_path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output_path}: the report is a web page; end its name in .html")
    dataset = open_dataset(events_path, config_path, library_directory, only)
    check_command_outputs([output_path], dataset.input_paths)
    with write_output(output_path) as temporary_path:
        temporary_path.write_text(render_report(dataset, dataset.update_census()), "utf-8")
    log.info("Wrote %s.", output_path)


@click.command("validate")
@add_dataset_options
@click.argument("sample_directory", type=PATH, metavar="DIRECTORY")
@click.option(
    "--songs",
    "song_count",
    type=click.IntRange(0, MAX_SONG_COUNT),
    default=100,
    metavar="N",
    help="Songs to sample.",
)
@click.option(
    "--minutes",
    "minute_count",
    type=click.IntRange(0, MAX_MINUTE_COUNT),
    default=10,
    metavar="N",
    help="Random minutes of audio to sample.",
)
@config_option
def validate_dataset(
    events_path: Path,
    library_directory: Path | None,
    only: str | None,
    sample_directory: Path,
    song_count: int,
    minute_count: int,
    config_path: Path | None,
) -> None:
    """Measure precision and recall on a blind sample.

    EVENTS is a storage directory. A new DIRECTORY receives a sample to label; a labelled one is scored.
    """
    from station_tools.reporting.sampling import draw_sample
    from station_tools.reporting.scoring import score_sample

    dataset = open_dataset(events_path, config_path, library_directory, only)
    if (sample_directory / KEY_FILENAME).exists():
        print_records(score_sample(dataset, sample_directory))
        return
    if sample_directory.exists() and any(sample_directory.iterdir()):
        raise InputError(f"{sample_directory}: holds other files; name a new directory for the sample")
    draw_sample(dataset, sample_directory, song_count=song_count, minute_count=minute_count)
    log.info(
        "Open %s, fill in the two tables beside it, and run this again.", sample_directory / PAGE_FILENAME
    )
