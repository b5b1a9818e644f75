"""`station correct` and `station corrections`."""

import logging
from datetime import tzinfo
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from station.cli.options import add_dataset_options, config_option
from station.cli.output import Column, print_records
from station.cli.period import add_period_options, parse_period
from station.cli.results import open_dataset
from station.core.memory import retain_freed_memory

if TYPE_CHECKING:
    from station.results.correcting import CorrectionResult

log = logging.getLogger(__name__)

CHANGE_COLUMNS = [
    Column(heading="songs", get_cell=lambda change: len(change["songs"]), justify="right"),
    *(Column(heading=key, get_cell=itemgetter(key)) for key in ("field", "before", "after")),
]
LOG_COLUMNS = [
    Column(heading="number", get_cell=itemgetter("correction"), justify="right"),
    Column(heading="date (UTC)", get_cell=lambda entry: entry["time"].partition("T")[0]),
    Column(heading="songs", get_cell=itemgetter("songs"), justify="right"),
    *(Column(heading=key, get_cell=itemgetter(key)) for key in ("of", "field", "value")),
    Column(heading="undone", get_cell=lambda entry: entry["undone"] and "yes"),
]


@click.command("correct")
@add_dataset_options
@click.argument("identifiers", nargs=-1, required=True, metavar="ID...")
@click.option("--name", metavar="NAME", help="The bird that sang them.")
@click.option("--theme", metavar="NAME", help="Their theme.")
@click.option("--species", metavar="NAME", help="Their species.")
@click.option("--not-bird", is_flag=True, help="They are not a bird's.")
@click.option("--site", metavar="NAME", help="Their site. Each ID is then a site, deployment or station.")
@add_period_options
@config_option
def correct_songs(
    events_path: Path,
    library_directory: Path | None,
    only: str | None,
    identifiers: tuple[str, ...],
    name: str | None,
    theme: str | None,
    species: str | None,
    not_bird: bool,
    site: str | None,
    start_text: str | None,
    end_text: str | None,
    time_zone: tzinfo | None,
    config_path: Path | None,
) -> None:
    """Correct songs, and merge or split birds, themes and sites.

    Each ID is a song's id or a unique prefix of it, a bird or a theme. --from and --until go with --site.
    """
    if sum(value is not None for value in (name, theme, species, site)) + not_bird != 1:
        raise click.UsageError("give one of --name, --theme, --species, --not-bird and --site")
    if (start_text or end_text) and site is None:
        raise click.UsageError("--from and --until need --site")
    from station.results import correcting

    retain_freed_memory()
    dataset = open_dataset(events_path, config_path, library_directory, only)
    if site is None:
        field, value = correcting.select_field(name=name, theme=theme, species=species, not_bird=not_bird)
        result = correcting.correct_songs(dataset, identifiers, field, value)
    else:
        start, end = parse_period(dataset, dataset.load_season(), start_text, end_text, time_zone)
        result = correcting.assign_site(dataset, identifiers, site, start, end)
    _print_changes(result)
    if result.number:
        log.info("Saved as correction %d. To withdraw it, use station corrections undo.", result.number)


@click.group("corrections", no_args_is_help=False)
def corrections_group() -> None:
    """List and undo corrections."""


@corrections_group.command("list")
@add_dataset_options
@config_option
def list_corrections(
    events_path: Path, library_directory: Path | None, only: str | None, config_path: Path | None
) -> None:
    """Print the log of corrections."""
    dataset = open_dataset(events_path, config_path, library_directory, only)
    print_records([correction.to_dict() for correction in dataset.results.list_corrections()], LOG_COLUMNS)


@corrections_group.command("undo")
@add_dataset_options
@click.argument("number", type=click.IntRange(1, 10**9), required=False, metavar="[NUMBER]")
@config_option
def undo_correction(
    events_path: Path,
    library_directory: Path | None,
    only: str | None,
    number: int | None,
    config_path: Path | None,
) -> None:
    """Withdraw the latest correction, or the one with NUMBER."""
    from station.results import correcting

    retain_freed_memory()
    result = correcting.undo_correction(
        open_dataset(events_path, config_path, library_directory, only), number
    )
    _print_changes(result)
    if result.number:
        log.info("Correction %d is undone.", result.number)


def _print_changes(result: "CorrectionResult") -> None:
    print_records(
        [{"correction": result.number, **vars(change)} for change in result.changes], CHANGE_COLUMNS
    )
    if not result.number:
        log.info("Nothing changed: that is already so.")
