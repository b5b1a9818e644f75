"""`station export`."""

import logging
from datetime import tzinfo
from pathlib import Path

import click

from station.cli.options import PATH, NumberRange, add_dataset_options, check_command_outputs, config_option
from station.cli.period import add_period_options, parse_period
from station.cli.results import open_dataset

log = logging.getLogger(__name__)

TABLES = "songs birds themes rates species sites hours territories ellipses microphones".split()  # noqa: SIM905


@click.command("export")
@add_dataset_options
@click.option(
    "--out", "output_path", type=PATH, metavar="FILE", help="A .csv, .geojson or .txt (Raven) file."
)
@click.option(
    "--table",
    type=click.Choice(TABLES, case_sensitive=False),
    default="songs",
    metavar="NAME",
    help="songs; as CSV birds, themes, rates, species, sites or hours; "
    "as GeoJSON territories, ellipses or microphones.",
)
@click.option("--hours", is_flag=True, help="The same as --table hours.")
@click.option(
    "--clips", "clip_directory", type=PATH, metavar="DIRECTORY", help="Write each song's stored audio."
)
@click.option("--species", multiple=True, metavar="NAME", help="Only this species; may be repeated.")
@click.option("--bird", "individuals", multiple=True, metavar="NAME", help="Only this bird; may be repeated.")
@click.option("--theme", "themes", multiple=True, metavar="NAME", help="Only this theme; may be repeated.")
@click.option(
    "--max-error",
    "max_error_m",
    type=NumberRange(0, 1e6),
    metavar="METRES",
    help="Only songs located this well.",
)
@click.option(
    "--min-confidence", type=NumberRange(0, 1), metavar="P", help="Only songs with this confidence or more."
)
@add_period_options
@config_option
def export_dataset(
    events_path: Path,
    library_directory: Path | None,
    only: str | None,
    output_path: Path | None,
    table: str,
    hours: bool,
    clip_directory: Path | None,
    species: tuple[str, ...],
    individuals: tuple[str, ...],
    themes: tuple[str, ...],
    max_error_m: float | None,
    min_confidence: float | None,
    start_text: str | None,
    end_text: str | None,
    time_zone: tzinfo | None,
    config_path: Path | None,
) -> None:
    """Write tables, map layers or audio clips."""
    if not (output_path or (clip_directory and table == "songs" and not hours)):
        raise click.UsageError("give --out, or --clips")
    if hours and table not in ("songs", "hours"):
        raise click.UsageError("give either --hours or --table")
    from station.results.export import Table, check_export, export_clips, export_table
    from station.results.filters import SongFilter, check_filter
    from station.results.selection import SongSelection

    dataset = open_dataset(events_path, config_path, library_directory, only)
    exported_table = Table.HOURS if hours else Table(table)
    if output_path:
        check_export(dataset, exported_table, output_path)
        check_command_outputs([output_path], dataset.input_paths)
    season = dataset.update_census()
    start, end = parse_period(dataset, season, start_text, end_text, time_zone)
    song_filter = SongFilter(
        species=species,
        individuals=individuals,
        themes=themes,
        max_error_m=max_error_m,
        min_confidence=min_confidence,
        start=start,
        end=end,
    )
    check_filter(season, song_filter)
    selection = SongSelection.from_dataset(dataset, season, song_filter, time_zone)
    if song_filter != SongFilter():
        log.info(
            "%d of %d songs pass the filters.",
            selection.is_selected.sum(),
            dataset.select_songs(season).sum(),
        )
    if output_path:
        export_table(dataset, selection, exported_table, output_path)
    if clip_directory:
        export_clips(dataset, selection, clip_directory)
