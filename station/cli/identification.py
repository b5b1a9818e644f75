"""`station enroll`, `identify` and `fetch-birdnet`."""

import logging
from dataclasses import asdict
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

import click

import station
from station.cli.library import daemon_library_option, species_option
from station.cli.options import PATH, add_identification_options, config_option
from station.cli.output import MATCH_COLUMNS, MAX_FIXED_WIDTH, Column, print_records, stream_records

if TYPE_CHECKING:
    from station.core.arrays import FloatArray

log = logging.getLogger(__name__)


@click.command("enroll")
@click.argument("paths", type=PATH, nargs=-1, required=True, metavar="PATH...")
@config_option
@daemon_library_option
@species_option
@click.option("--name", metavar="NAME", help="The paths are audio files, all of this name.")
@click.option("--store", type=PATH, metavar="STORE", help="Each PATH is the id of a song in this store.")
@click.option("--selections", type=PATH, metavar="TABLE", help="PATH is a recording, with these selections.")
def enroll_examples(
    paths: tuple[Path, ...],
    config_path: Path | None,
    library_directory: Path | None,
    species: bool,
    name: str | None,
    store: Path | None,
    selections: Path | None,
) -> None:
    """Add example songs to a library.

    Each PATH is a directory with a subdirectory of audio files per name. With --store, the default library
    is the store's. With --selections, the default names are the table's annotations.
    """
    if store and (selections or name is None):
        raise click.UsageError("--store needs --name, and takes no --selections")
    if selections and len(paths) > 1:
        raise click.UsageError("--selections needs exactly one recording")
    from station.audio.files import list_labelled_files
    from station.core.constants import LIBRARY_DIRECTORY_NAME

    config = station.load_config(config_path)
    default_directory = store / LIBRARY_DIRECTORY_NAME if store else config.storage.library
    examples: dict[str, list[Path | FloatArray]] = {}
    if store and name is not None:
        from station.results.dataset import EventDataset
        from station.results.examples import read_stored_examples

        examples[name] = [*read_stored_examples(EventDataset(store, config), list(map(str, paths)))]
    elif selections:
        from station.results.examples import extract_selected_examples

        for label, waveform in extract_selected_examples(paths[0], selections, config, name):
            examples.setdefault(label, []).append(waveform)
    elif name is not None:
        examples[name] = list(paths)
    else:
        for directory in paths:
            for label, files in list_labelled_files(directory).items():
                examples.setdefault(label, []).extend(files)
    with station.open_library(library_directory or default_directory, create=True) as library:
        file_counts = station.enroll_examples(library, examples, species=species, config=config)
    kind = "species" if species else "theme"
    print_records([{kind: label, "files": count} for label, count in file_counts.items()])


@click.command("identify")
@click.argument("files", type=click.Path(readable=False), nargs=-1, required=True, metavar="FILE...")
@config_option
@add_identification_options
def identify_files(
    files: tuple[str, ...],
    config_path: Path | None,
    library_directory: Path | None,
    classifier: Path | None,
    learn: bool,
) -> None:
    """Identify the theme and species of the song in each file."""
    config = station.load_config(config_path)
    if not (library_directory or classifier or config.models.classifier or config.models.birdnet):
        library_directory = config.storage.library
    library = station.open_library(library_directory, create=learn) if library_directory else None

    def create_record(file: str) -> dict[str, object]:
        identification = station.identify_file(
            file, library, config=config, classifier=classifier, learn=learn
        )
        return {"file": file, **asdict(identification)}

    file_width = min(MAX_FIXED_WIDTH, max(map(len, files)))
    file_column = Column(heading="file", get_cell=itemgetter("file"), width=file_width)
    stream_records(map(create_record, files), [file_column, *MATCH_COLUMNS])


@click.command("fetch-birdnet")
@click.argument("directory", type=PATH)
@config_option
@click.option("--url", metavar="URL", help="A copy of the authors' zip file.  [default: theirs, at Zenodo]")
def fetch_birdnet(directory: Path, config_path: Path | None, url: str | None) -> None:
    """Download BirdNET 2.4, which identifies species."""
    from station.cli.birdnet_download import DEFAULT_URL, LICENCE_NOTICE, download_birdnet

    log.info("%s", LICENCE_NOTICE)
    model_path = download_birdnet(url or DEFAULT_URL, directory)
    log.info("Its hash is verified. To use it, set models.birdnet to %s", model_path.absolute())
