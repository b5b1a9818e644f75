"""`station-tools train themes` on one real song of each theme.

macro_f1           of `theme.nearest`, on the trained themes' other songs
known_named        the fraction of those whose `theme.name` is right
unknown_named      the fraction of the songs of untrained themes that get a `theme.name`
foreign_named      the same for the songs of other species
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.metrics import f1_score

from benchmarks.common.options import Options
from benchmarks.common.scoring import compute_mean
from benchmarks.common.songs import (
    BAND_HZ,
    CHINGOLOS,
    EUROPEAN_SPECIES,
    OVENBIRDS,
    YELLOWHAMMERS,
    OneShotSplit,
    split_one_shot,
)
from benchmarks.measure import print_result
from station.audio.files import read_song
from station.core.arrays import FloatArray
from station.core.events import Match
from station.identification.classifier import ThemeClassifier
from station.identification.features import SongFeatures
from station_tools.training.classifier import train_classifier

MAX_THEME_COUNT = 10


def evaluate_classifier(
    name: str, split: OneShotSplit, foreign_songs: list[FloatArray], options: Options
) -> None:
    """Train on the first themes of `split`, and print the scores and the costs."""
    examples = split.examples[: options.select_size(MAX_THEME_COUNT, 2)]
    songs = {str(label): [waveform] for label, waveform in enumerate(examples)}
    with TemporaryDirectory() as directory:
        path = Path(directory, "themes.tflite")
        start_cpu_s = time.process_time()
        train_classifier(songs, BAND_HZ, path, step_count=options.select_size(None, 2), seed=1)
        training_cpu_s = time.process_time() - start_cpu_s
        model_mb = path.stat().st_size / 1e6
        classifier = ThemeClassifier(path)

    def classify_songs(waveforms: list[FloatArray]) -> list[Match]:
        return [
            classifier.classify_song(SongFeatures.from_audio(waveform, BAND_HZ)) for waveform in waveforms
        ]

    start_cpu_s = time.process_time()
    pairs = list(zip(map(str, split.labels), classify_songs(split.queries), strict=True))
    song_ms = 1000 * (time.process_time() - start_cpu_s) / len(pairs)
    known_pairs = [(label, match) for label, match in pairs if label in songs]
    print_result(
        name,
        themes=len(songs),
        songs=len(known_pairs),
        macro_f1=f1_score(
            *zip(*((label, match.nearest) for label, match in known_pairs), strict=True), average="macro"
        ),
        known_named=compute_mean(match.name == label for label, match in known_pairs),
        unknown_named=compute_mean(match.name is not None for label, match in pairs if label not in songs),
        foreign_named=compute_mean(match.name is not None for match in classify_songs(foreign_songs)),
        training_cpu_s=training_cpu_s,
        model_mb=model_mb,
        song_ms=song_ms,
    )


def run_benchmark(options: Options) -> None:
    """Evaluate a classifier of each set of songs."""
    count = options.select_size(None, 3)
    foreign_songs = [read_song(path) for path in EUROPEAN_SPECIES.list_paths(options)[:count]]
    splits = {
        songs.name: split_one_shot(songs, options, count) for songs in (CHINGOLOS, YELLOWHAMMERS, OVENBIRDS)
    }
    for name, split in splits.items():
        evaluate_classifier(name, split, foreign_songs, options)
