"""`station library` and its subcommands."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

import station
from station.cli.options import PATH, add_output_option, check_command_outputs, config_option
from station.cli.output import print_records
from station.core.errors import InputError

if TYPE_CHECKING:
    from station.config.schema import Config
    from station.identification.library import EntryKind, Library

log = logging.getLogger(__name__)

daemon_library_option = click.option(
    "--library",
    "library_directory",
    type=PATH,
    metavar="DIRECTORY",
    help="The library.  [default: the daemon's]",
)
species_option = click.option("--species", is_flag=True, help="The names are species, not themes.")


@click.group("library", no_args_is_help=False)
def library_group() -> None:
    """List, draw and edit a library."""


@library_group.command("list")
@config_option
@daemon_library_option
def list_entries(config_path: Path | None, library_directory: Path | None) -> None:
    """List the themes and species, with each theme's near-duplicate."""
    from station.identification.identifier import SongIdentifier

    config = station.load_config(config_path)
    with _open_library(config, library_directory) as library:
        entries = library.list_entries()
        matcher = SongIdentifier(config, library).theme_matcher
        assert matcher
        pairs = matcher.find_near_duplicates([entry for entry in entries if entry.kind == "theme"])
        duplicate_names = {theme.id: duplicate.name for theme, duplicate, _ in pairs}
    print_records(
        [
            {
                "kind": entry.kind,
                "name": entry.name,
                "status": entry.status,
                "examples": len(entry.example_ids),
                "twin": duplicate_names.get(entry.id),
                "id": entry.uid,
            }
            for entry in entries
        ]
    )
    if duplicate_names:
        log.info(
            "A theme and its near-duplicate may be one. Compare them in station library sheet, and merge."
        )


@library_group.command("sheet")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@add_output_option("SHEET.png", "The image to write.")
@config_option
@daemon_library_option
@species_option
def draw_sheet(
    names: tuple[str, ...],
    output_path: Path,
    config_path: Path | None,
    library_directory: Path | None,
    species: bool,
) -> None:
    """Draw a contact sheet of spectrograms.

    It shows the examples of each NAME, or else the first example of every name.
    """
    from station.results.spectrograms import write_library_sheet

    if output_path.suffix.lower() != ".png":
        raise InputError(f"{output_path}: the sheet is a PNG; end its name in .png")
    config = station.load_config(config_path)
    with _open_library(config, library_directory) as library:
        check_command_outputs([output_path])
        write_library_sheet(library, _get_kind(species), names, config.detect.band_hz, output_path)


@library_group.command("rename")
@click.argument("name")
@click.argument("new_name", metavar="NEW")
@config_option
@daemon_library_option
@species_option
def rename_entry(
    name: str, new_name: str, config_path: Path | None, library_directory: Path | None, species: bool
) -> None:
    """Rename a theme or species."""
    with _open_library(station.load_config(config_path), library_directory) as library:
        library.rename_entry(library.find_entry(_get_kind(species), name), new_name)


@library_group.command("merge")
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@click.option("--into", "target_name", required=True, metavar="NAME", help="The name that remains.")
@config_option
@daemon_library_option
@species_option
def merge_entries(
    names: tuple[str, ...],
    target_name: str,
    config_path: Path | None,
    library_directory: Path | None,
    species: bool,
) -> None:
    """Merge several themes or species into one."""
    kind = _get_kind(species)
    with _open_library(station.load_config(config_path), library_directory) as library:
        entries = [library.find_entry(kind, name) for name in names]
        library.merge_entries(entries, library.find_entry(kind, target_name))


@library_group.command("remove")
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@click.option(
    "--example", "example_id", type=int, metavar="N", help="Remove only this example; see library sheet."
)
@config_option
@daemon_library_option
@species_option
def remove_entries(
    names: tuple[str, ...],
    example_id: int | None,
    config_path: Path | None,
    library_directory: Path | None,
    species: bool,
) -> None:
    """Remove themes or species with their examples, or one example."""
    if example_id is not None and len(names) > 1:
        raise click.UsageError("--example needs exactly one NAME")
    with _open_library(station.load_config(config_path), library_directory) as library:
        entries = [library.find_entry(_get_kind(species), name) for name in names]
        if example_id is None:
            library.remove_entries(entries)
        else:
            library.remove_example(entries[0], example_id)


def _open_library(config: "Config", directory: Path | None) -> "Library":
    return station.open_library(directory or config.storage.library)


def _get_kind(is_species: bool) -> "EntryKind":
    return "species" if is_species else "theme"
