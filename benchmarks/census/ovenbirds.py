"""The census of real birds, from their songs and positions.

Each site starts with an empty library.
"""

import csv
import tempfile
from dataclasses import asdict
from pathlib import Path

import msgspec

import station
from benchmarks.common.options import Options
from benchmarks.common.scoring import compute_agreement
from benchmarks.common.songs import OVENBIRDS
from benchmarks.measure import print_result
from station.core.events import Match

SONG_DURATION_S = 3
POSITION_ERROR_M = 2


def create_event(row: dict[str, str], theme: Match | None) -> station.PartialSongEvent:
    """Return the event of a row of songs.csv, whose song has the match `theme`."""
    fields = {
        "id": row["file"],
        "time": row["time"],
        "start_s": 0,
        "end_s": SONG_DURATION_S,
        "position": {"x": float(row["x"]), "y": float(row["y"]), "error_m": POSITION_ERROR_M},
        "theme": theme and asdict(theme),
    }
    return msgspec.convert(fields, station.PartialSongEvent)


def evaluate_site(table_path: Path) -> None:
    """Print a site's true and estimated counts, and the adjusted Rand index of the songs' assignment."""
    data_directory = table_path.parents[1]
    with table_path.open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["time"])
    with tempfile.TemporaryDirectory() as directory, station.open_library(directory, create=True) as library:
        events = [
            create_event(row, station.identify_file(data_directory / row["file"], library, learn=True).theme)
            for row in rows
        ]
        individuals = station.count_individuals(events, library=library)
    labels_by_song_id = {song_id: bird.individual for bird in individuals for song_id in bird.songs}
    true_labels = [row["bird"] for row in rows]
    predicted_labels = [labels_by_song_id.get(event.id) for event in events]
    print_result(
        "census",
        site=table_path.parent.name,
        songs=len(rows),
        true=len(set(true_labels)),
        **asdict(individuals[0].count),
        agreement=compute_agreement(true_labels, predicted_labels),
    )


def run_benchmark(options: Options) -> None:
    """Evaluate every site."""
    for table_path in options.list_data(OVENBIRDS.part, "*/songs.csv")[: options.select_size(None, 1)]:
        evaluate_site(table_path)
