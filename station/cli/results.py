"""`station census`, `sites` and `reprocess`."""

import logging
from datetime import tzinfo
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

import click

import station
from station.cli.options import (
    PATH,
    TIME_ZONE,
    add_dataset_options,
    config_option,
)
from station.cli.output import Column, OutputRecord, print_records, select_song_columns, stream_records
from station.core.text import make_printable

if TYPE_CHECKING:
    from station.results.dataset import EventDataset

log = logging.getLogger(__name__)

MAX_LISTED_THEMES = 6


def _format_area(individual: OutputRecord) -> str | None:
    territory = individual["territory"]
    return territory and f"{'≥' if territory['cut_by_range'] else ''}{territory['area_m2']:.1f}"


def _format_centre(individual: OutputRecord, axis: int) -> str | None:
    territory = individual["territory"]
    return territory and f"{territory['centre'][axis]:.1f}"


def _format_themes(individual: OutputRecord) -> str | None:
    themes = individual["themes"]
    if not themes:
        return None
    return ", ".join(themes[:MAX_LISTED_THEMES]) + ("…" if len(themes) > MAX_LISTED_THEMES else "")


INDIVIDUAL_COLUMNS = [
    Column(heading="bird", get_cell=itemgetter("individual")),
    Column(heading="songs", get_cell=lambda individual: len(individual["songs"]), justify="right"),
    Column(heading="x m", get_cell=lambda individual: _format_centre(individual, 0), justify="right"),
    Column(heading="y m", get_cell=lambda individual: _format_centre(individual, 1), justify="right"),
    Column(heading="area m²", get_cell=_format_area, justify="right"),
    Column(heading="species", get_cell=itemgetter("species")),
    Column(heading="themes", get_cell=_format_themes),
]
SITE_COLUMNS = [
    *(Column(heading=key, get_cell=itemgetter(key)) for key in ("station", "site")),
    Column(heading="songs", get_cell=itemgetter("songs"), justify="right"),
    Column(heading="hours", get_cell=itemgetter("hours_listened"), justify="right"),
    Column(heading="first (UTC)", get_cell=lambda site: site["first"] and site["first"].partition("T")[0]),
    Column(heading="last", get_cell=lambda site: site["last"] and site["last"].partition("T")[0]),
]


def open_dataset(
    events_path: Path,
    config_path: Path | None,
    library_directory: Path | None,
    only: str | None,
    *,
    require_array: bool = False,
) -> "EventDataset":
    """Open the dataset that the options of `add_dataset_options` name."""
    from station.results.dataset import EventDataset

    config = station.load_config(config_path, require_array=require_array)
    return EventDataset(events_path, config, library_directory, only)


@click.command("census")
@add_dataset_options
@config_option
def print_census(
    events_path: Path, library_directory: Path | None, only: str | None, config_path: Path | None
) -> None:
    """Group songs into individual birds, and count them.

    EVENTS is a store, a JSON Lines file or an archive's results.
    """
    import msgspec

    from station.results.individuals import describe_individuals, list_species

    dataset = open_dataset(events_path, config_path, library_directory, only)
    season = dataset.update_census()
    is_selected = dataset.select_songs(season)
    individuals = describe_individuals(season, is_selected)
    print_records(msgspec.to_builtins(individuals), INDIVIDUAL_COLUMNS)
    for record in list_species(season, is_selected):
        population = make_printable(f"{record.site.format_label()}, {record.species or 'species unknown'}")
        count = record.count
        if count:
            log.info(
                "%s: %d birds (90%% interval %d to %d)", population, count.birds, count.least, count.most
            )
        elif record.species:
            cause = (
                "too few with a position to count birds" if record.located_count else "none with a position"
            )
            log.info("%s: present (%d songs, %s)", population, record.song_count, cause)
    if not individuals:
        log.info("No birds: no song has a position.")


@click.command("sites")
@add_dataset_options
@config_option
def print_sites(
    events_path: Path, library_directory: Path | None, only: str | None, config_path: Path | None
) -> None:
    """List the stations and their sites."""
    from station.results.selection import SongSelection
    from station.results.tables import generate_site_rows

    dataset = open_dataset(events_path, config_path, library_directory, only)
    print_records(
        list(generate_site_rows(SongSelection.from_dataset(dataset, dataset.load_season()))), SITE_COLUMNS
    )


@click.command("reprocess")
@add_dataset_options
@click.option("--save", is_flag=True, help="Update the store, instead of printing the songs.")
@click.option("--recluster", is_flag=True, help="First learn the themes again, from all the songs at once.")
@click.option(
    "--temperatures", type=PATH, metavar="TABLE", help="A log with the columns time and temperature_c."
)
@click.option("--time-zone", type=TIME_ZONE, metavar="ZONE", help="Time zone of the log, if it states none.")
@config_option
def reprocess_dataset(
    events_path: Path,
    library_directory: Path | None,
    only: str | None,
    save: bool,
    recluster: bool,
    temperatures: Path | None,
    time_zone: tzinfo | None,
    config_path: Path | None,
) -> None:
    """Localize and identify stored songs again."""
    from station.results.recluster import recluster_library
    from station.results.reprocess import Reprocessor
    from station.results.temperature_log import TemperatureLog

    # Without an array, songs are only identified, which a temperature does not affect.
    has_array = bool(station.load_config(config_path).array.microphones)
    require_array = has_array or bool(temperatures)
    dataset = open_dataset(events_path, config_path, library_directory, only, require_array=require_array)
    temperature_log = TemperatureLog(temperatures, time_zone) if temperatures else None
    library = recluster_library(dataset, save=save) if recluster else None
    is_explicit = bool(library_directory or library)
    reprocessor = Reprocessor(dataset, temperature_log, is_library_explicit=is_explicit, library=library)
    if save:
        reprocessor.save_events()
    else:
        records = (event.to_dict() for event in reprocessor.reprocess_events())
        stream_records(records, select_song_columns(has_array=has_array))
