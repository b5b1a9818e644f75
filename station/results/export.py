"""Write a dataset's tables, layers and clips to files."""

import csv
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import IO
from urllib.parse import quote

import numpy as np

from station.core.errors import InputError
from station.core.outputs import check_outputs, write_output
from station.core.progress import track_progress
from station.core.tables import escape_formula
from station.results import layers, tables
from station.results.dataset import EventDataset
from station.results.effort import EFFORT_COLUMNS
from station.results.individuals import list_probabilities
from station.results.readers import EventDetail
from station.results.selection import SongSelection
from station.results.song_rows import Row, flatten_event, list_event_columns, write_raven
from station.storage.clip_store import ClipStore

log = logging.getLogger(__name__)


class Table(StrEnum):
    """What is exported. The values are those of `--table`."""

    SONGS = "songs"
    BIRDS = "birds"
    THEMES = "themes"
    RATES = "rates"
    SPECIES = "species"
    SITES = "sites"
    HOURS = "hours"
    TERRITORIES = "territories"
    ELLIPSES = "ellipses"
    MICROPHONES = "microphones"


SUMMARY_TABLES: dict[Table, tuple[Sequence[str], Callable[[SongSelection], Iterator[Row]]]] = {
    Table.BIRDS: (tables.BIRD_COLUMNS, tables.generate_bird_rows),
    Table.THEMES: (tables.THEME_COLUMNS, tables.generate_theme_rows),
    Table.RATES: (tables.RATE_COLUMNS, tables.generate_rate_rows),
    Table.SPECIES: (tables.SPECIES_COLUMNS, tables.generate_species_rows),
    Table.SITES: (tables.SITE_COLUMNS, tables.generate_site_rows),
    Table.HOURS: (EFFORT_COLUMNS, tables.generate_hour_rows),
}


def check_export(dataset: EventDataset, table: Table, path: Path) -> None:
    """Raise InputError unless the dataset has the table, and the path's suffix selects one of its formats."""
    suffix = path.suffix.lower()
    if table is Table.SONGS and suffix not in (".csv", ".geojson", ".txt"):
        raise InputError(f"{path}: end its name in .csv, .geojson or .txt (Raven)")
    expected_suffix = ".csv" if table in SUMMARY_TABLES else ".geojson"
    if table is not Table.SONGS and suffix != expected_suffix:
        raise InputError(f"{path}: end its name in {expected_suffix}")
    if table in (Table.HOURS, Table.RATES) and not dataset.is_store:
        raise InputError(f"{dataset.path}: events alone do not hold the hours listened; use analyze --store")


def export_table(dataset: EventDataset, selection: SongSelection, table: Table, path: Path) -> None:
    """Write a table in the format of the path's suffix. Call `check_export` and `check_outputs` first."""
    suffix = path.suffix.lower()
    song_rows = _generate_song_rows(dataset, selection)
    with _open_export(path) as file:
        if table in SUMMARY_TABLES:
            columns, generate_rows = SUMMARY_TABLES[table]
            _write_csv(generate_rows(selection), file, columns)
        elif table is Table.TERRITORIES:
            layers.write_geojson(layers.generate_territory_features(selection), file)
        elif table is Table.MICROPHONES:
            layers.write_geojson(layers.generate_microphone_features(selection), file)
        elif table is Table.ELLIPSES:
            layers.write_geojson(layers.generate_ellipse_features(selection, song_rows), file)
        elif suffix == ".geojson":
            layers.write_geojson(layers.generate_song_features(song_rows), file)
        elif suffix == ".txt":
            write_raven(song_rows, file)
        else:
            _write_csv(song_rows, file, list_event_columns())


def export_clips(dataset: EventDataset, selection: SongSelection, directory: Path) -> None:
    """Write each selected song's stored clip, unchanged, as <song id>.flac."""
    dataset.check_clips()
    with closing(ClipStore(dataset.path)) as clips:
        clip_ids = clips.list_shuffled_ids("song")
        rows = selection.season.songs.find_id_rows(clip_ids)
        paths = {
            clip_id: directory / f"{quote(clip_id, safe='')}.flac"
            for clip_id, row in zip(clip_ids, rows.tolist(), strict=True)
            if row >= 0 and selection.is_selected[row]
        }
        directory.mkdir(parents=True, exist_ok=True)
        check_outputs(paths.values(), dataset.input_paths)
        clip_count = 0
        for clip_id, path in track_progress(paths.items(), "Clips"):
            flac = clips.read_flac(clip_id)
            if flac:
                clip_count += 1
                with write_output(path) as temporary_path:
                    temporary_path.write_bytes(flac)
    log.info("Wrote the clips of %d of %d songs to %s.", clip_count, selection.is_selected.sum(), directory)


def _generate_song_rows(dataset: EventDataset, selection: SongSelection) -> Iterator[Row]:
    season = selection.season
    probabilities = list_probabilities(season, np.arange(len(season.songs)))
    events = dataset.read_events(season, selection.is_selected, EventDetail.PARTIAL)
    for row, event in track_progress(events, "Songs", int(selection.is_selected.sum())):
        season.correct_event_in_place(event, row)
        yield flatten_event(event, event.individual, probabilities[row])


def _write_csv(rows: Iterable[Row], file: IO[str], columns: Sequence[str]) -> None:
    writer = csv.writer(file)
    writer.writerow(columns)
    writer.writerows(
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in row.values()] for row in rows
    )


@contextmanager
def _open_export(path: Path) -> Iterator[IO[str]]:
    encoding = "utf-8-sig" if path.suffix.lower() == ".csv" else "utf-8"  # Excel needs the byte order mark
    with (
        write_output(path) as temporary_path,
        temporary_path.open("w", encoding=encoding, newline="") as file,
    ):
        yield file
