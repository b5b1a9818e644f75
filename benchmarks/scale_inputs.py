"""Synthetic seasons for scale.py and review.py."""

import hashlib
import math
import sys
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import numpy as np

from station.config.schema import Config
from station.core.iteration import split_into_batches
from station.results.corrections import CorrectedField
from station.results.dataset import EventDataset
from station.results.editing import create_correction
from station.storage.event_store import EventStore
from station.storage.records import Record
from support.events import make_event, make_run, write_store

HOUR_S = 3600
DAY_S = 86_400
# The simulated season has six hours of singing a day.
AREA_PER_BIRD_M2 = 245
PERCHES_PER_BIRD = 5
SONGS_PER_BOUT = 20
BOUTS_PER_DAY = 250
BOUT_INTERVAL_S = 86
BATCH_SIZE = 5000


def generate_season_events(song_count, *, bird_count=20, seed=1, **changes):
    """Yield bouts of songs. 10% of the songs are unlocated, 9% have no theme and 1% have a spurious one."""
    rng = np.random.default_rng(seed)
    half_width_m = math.sqrt(bird_count * AREA_PER_BIRD_M2) / 2
    centres_m = rng.uniform(-half_width_m, half_width_m, (bird_count, 1, 2))
    perches_m = centres_m + rng.normal(0, 4, (bird_count, PERCHES_PER_BIRD, 2))
    recent_birds = []  # whose bouts may still be in progress
    for bout_index in range(song_count // SONGS_PER_BOUT):
        bird = rng.choice([candidate for candidate in range(bird_count) if candidate not in recent_birds])
        recent_birds = [bird, *recent_birds[:2]]
        day_index, index_in_day = divmod(bout_index, BOUTS_PER_DAY)
        bout_start_s = day_index * DAY_S + index_in_day * BOUT_INTERVAL_S
        perch_m = perches_m[bird, rng.integers(PERCHES_PER_BIRD)]
        themes = [f"{bird}-{rng.integers(1 + bird % 3)}", None, f"once {bout_index}"]
        theme_indices = rng.choice(len(themes), SONGS_PER_BOUT, p=[0.9, 0.09, 0.01])
        for song_index, theme_index in enumerate(theme_indices):
            is_located = rng.random() < 0.9
            position_m = (perch_m + rng.normal(0, 0.3, 2)).round(3).tolist() if is_located else None
            start_s = round(bout_start_s + 10 * song_index + rng.uniform(0, 3), 3)
            song_id = hashlib.sha256(f"{seed} {bout_index} {song_index}".encode()).hexdigest()[:20]
            yield make_event(start_s, position_m, themes[theme_index], id=song_id, **changes)


def write_season(directory, song_count, *, clip_count=20, **options):
    """Add a season to a store, with clips of its first songs, and return `directory`."""
    day_count = math.ceil(song_count / (BOUTS_PER_DAY * SONGS_PER_BOUT))
    runs = [make_run(day * DAY_S, 6 * HOUR_S, "the schedule", f"run{day}") for day in range(day_count)]
    runs = [run | {"station": options.get("station", run["station"])} for run in runs]
    batches = split_into_batches(generate_season_events(song_count, **options), BATCH_SIZE)
    write_store(directory, next(batches), runs, clips=clip_count)
    with EventStore(directory, writing=True) as store:
        store.put_records(Record.from_dict("song", event) for batch in batches for event in batch)
    return directory


def write_corrections(directory, correction_count):
    """Log corrections of random songs, each made just after its song, and return the songs' ids.

    That is the worst case, since the songs between two corrections are classified separately.
    """
    dataset = EventDataset(directory, Config())
    season = dataset.update_census()
    names = season.list_current_names()
    rng = np.random.default_rng(1)
    values = {
        CorrectedField.INDIVIDUAL: list(season.birds.individual.count_values()),
        CorrectedField.THEME: list(season.labels.theme.count_values())[:20],
        CorrectedField.NOT_BIRD: [""],
    }
    rows = np.sort(rng.choice(len(season.songs), correction_count, replace=False))
    song_ids = season.songs.get_ids(rows)
    for number, song_id in zip(season.songs.number[rows].tolist(), song_ids, strict=True):
        field = list(values)[rng.integers(len(values))]
        correction = create_correction(season, [song_id], field, str(rng.choice(values[field])))
        dataset.results.add_correction(replace(correction, last_song_number=number), names)
    return song_ids
