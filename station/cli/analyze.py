"""`station analyze`."""

from datetime import datetime, tzinfo
from pathlib import Path

import click

import station
from station.cli.options import (
    PATH,
    TIMESTAMP,
    add_identification_options,
    config_option,
    recorder_time_zone_option,
    store_option,
)
from station.cli.output import REJECTED_SOUND_COLUMNS, select_song_columns, stream_records
from station.core.memory import retain_freed_memory


@click.command("analyze")
@click.argument("audio_path", type=PATH, metavar="AUDIO")
@config_option
@add_identification_options
@click.option(
    "--selections", type=PATH, metavar="TABLE", help="Skip the detector, and give one event per row."
)
@click.option(
    "--rejected", is_flag=True, help="List the sounds that were not reported, instead of the songs."
)
@click.option("--start", type=TIMESTAMP, metavar="TIME", help="When the recording began, with its time zone.")
@recorder_time_zone_option
@store_option
def analyze_recording(
    audio_path: Path,
    config_path: Path | None,
    library_directory: Path | None,
    classifier: Path | None,
    learn: bool,
    selections: Path | None,
    rejected: bool,
    start: datetime | None,
    time_zone: tzinfo | None,
    store_directory: Path | None,
) -> None:
    """Detect, localize and identify the songs in recordings.

    AUDIO is a multichannel file, a directory with a file per microphone, or a card of such recordings.
    Without array.microphones, each file of one or two channels is a recording, and songs have no position.
    """
    for option, value in {"--selections": selections, "--learn": learn, "--store": store_directory}.items():
        if rejected and value:
            raise click.UsageError(f"give either --rejected or {option}")
    from station.config.loader import load_analysis_config

    config = load_analysis_config(config_path)
    retain_freed_memory()
    if rejected:
        sounds = station.list_rejected_sounds(audio_path, config, start=start, time_zone=time_zone)
        stream_records((sound.to_dict() for sound in sounds), REJECTED_SOUND_COLUMNS)
        return
    events = station.analyze_recording(
        audio_path,
        config,
        library=station.open_library(library_directory, create=learn) if library_directory else None,
        classifier=classifier,
        learn=learn,
        selections=selections,
        start=start,
        time_zone=time_zone,
        store=store_directory,
    )
    columns = select_song_columns(has_array=bool(config.array.microphones))
    stream_records((event.to_dict() for event in events), columns)
