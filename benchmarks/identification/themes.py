"""Themes and individuals from one example each, beside other methods.

closed         every class is enrolled: the fraction of the other songs whose `theme.nearest` is right
named          the same for `theme.name`, which is null below a score of 0.5
misnamed       the fraction whose `theme.name` is another class
known_named    half of the classes are enrolled: the fraction of their songs whose `theme.name` is right
unknown_named  the fraction of the other half's songs that get a `theme.name`
open           the mean of `known_named` and 1 - `unknown_named`
discovered     the adjusted Rand index of `theme.name`, learning from an empty library
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import station
from benchmarks.common.options import Options
from benchmarks.common.scoring import average_scores, compute_agreement, compute_mean
from benchmarks.common.songs import OVENBIRDS, YELLOWHAMMERS, SongSet
from benchmarks.measure import print_result
from station.audio.files import read_song
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.core.events import Match

RANDOM_TRIAL_COUNT = 10
HALF_COUNT = 3  # random halves of the classes, with fixed examples


@dataclass(frozen=True, kw_only=True)
class Songs:
    """Every song of a set. A label is the name under which its class is enrolled."""

    waveforms: list[FloatArray]
    labels: list[str]

    def list_queries(self, example_indices: list[int]) -> list[int]:
        """Return the indices of the songs that are not examples."""
        return sorted(set(range(len(self.labels))) - set(example_indices))

    def identify_songs(
        self, example_indices: Iterable[int], query_indices: Iterable[int], *, learn: bool = False
    ) -> list[Match | None]:
        """Return each query's `theme`, from a new library of the examples."""
        with TemporaryDirectory() as directory, station.open_library(directory, create=True) as library:
            library.enroll_examples(
                "theme", [(self.labels[index], self.waveforms[index]) for index in example_indices]
            )
            return [
                station.identify_audio(self.waveforms[index], SAMPLE_RATE_HZ, library, learn=learn).theme
                for index in query_indices
            ]


def score_closed_set(songs: Songs, example_indices: list[int]) -> dict[str, float]:
    """Enroll every class. `song_ms` includes the enrolment."""
    query_indices = songs.list_queries(example_indices)
    start_cpu_s = time.process_time()
    themes = songs.identify_songs(example_indices, query_indices)
    song_ms = 1000 * (time.process_time() - start_cpu_s) / len(themes)
    pairs = [(songs.labels[index], theme) for index, theme in zip(query_indices, themes, strict=True)]
    return {
        "closed": compute_mean(theme is not None and theme.nearest == label for label, theme in pairs),
        "named": compute_mean(get_name(theme) == label for label, theme in pairs),
        "misnamed": compute_mean(get_name(theme) not in (label, None) for label, theme in pairs),
        "song_ms": song_ms,
    }


def score_open_set(songs: Songs, example_indices: list[int], rng: np.random.Generator) -> dict[str, float]:
    """Enroll a random half of the classes."""
    enrolled_indices = rng.choice(example_indices, len(example_indices) // 2, replace=False)
    known_labels = {songs.labels[index] for index in enrolled_indices}
    query_indices = songs.list_queries(example_indices)
    themes = songs.identify_songs(enrolled_indices, query_indices)
    pairs = [
        (songs.labels[index], get_name(theme)) for index, theme in zip(query_indices, themes, strict=True)
    ]
    known_named = compute_mean(name == label for label, name in pairs if label in known_labels)
    unknown_named = compute_mean(name is not None for label, name in pairs if label not in known_labels)
    return {
        "open": (known_named + 1 - unknown_named) / 2,
        "known_named": known_named,
        "unknown_named": unknown_named,
    }


def get_name(theme: Match | None) -> str | None:
    """Return `theme.name`, or None without a theme."""
    return theme.name if theme else None


def evaluate_peers(songs: Songs, trials_by_name: dict[str, list[list[int]]]) -> None:
    """Print each peer's closed-set accuracy with the same examples."""
    from benchmarks.peers.identifiers import load_identifiers  # librosa is needed only here

    for method, peer in load_identifiers().items():
        peer.compute_features(songs.waveforms[0])  # compiles, outside the timing
        start_cpu_s = time.process_time()
        features = list(map(peer.compute_features, songs.waveforms))
        feature_cpu_s = (time.process_time() - start_cpu_s) / len(features)
        for name, trials in trials_by_name.items():
            is_right = []
            start_cpu_s = time.process_time()
            for example_indices in trials:
                query_indices = songs.list_queries(example_indices)
                classes = peer.classify_queries(
                    [features[index] for index in example_indices],
                    [features[index] for index in query_indices],
                )
                is_right += [
                    songs.labels[example_indices[class_index]] == songs.labels[index]
                    for index, class_index in zip(query_indices, classes, strict=True)
                ]
            song_ms = 1000 * (feature_cpu_s + (time.process_time() - start_cpu_s) / len(is_right))
            print_result(method, songs=name, closed=compute_mean(is_right), song_ms=song_ms)


def evaluate_songs(song_set: SongSet, classes: list[list[Path]], options: Options) -> None:
    """Print the scores with the set's fixed examples. For the Ovenbirds, also draw examples and learn."""
    rng = np.random.default_rng(1)
    songs = Songs(
        waveforms=[read_song(path) for paths in classes for path in paths],
        labels=[f"class {index}" for index, paths in enumerate(classes) for _ in paths],
    )
    song_counts = np.array(list(map(len, classes)))
    first_indices = np.cumsum(song_counts) - song_counts
    # A trial is the index of each class's example.
    trials_by_name = {song_set.name: [list(first_indices + list(map(song_set.find_example_index, classes)))]}
    if song_set is OVENBIRDS:
        trials_by_name["Ovenbirds, random examples"] = [
            list(first_indices + rng.integers(song_counts))
            for _ in range(options.select_size(RANDOM_TRIAL_COUNT, 1))
        ]
    for name, trials in trials_by_name.items():
        closed_scores = average_scores([score_closed_set(songs, trial) for trial in trials])
        open_trials = trials * HALF_COUNT if len(trials) == 1 else trials
        open_scores = average_scores([score_open_set(songs, trial, rng) for trial in open_trials])
        print_result("Chingolo", songs=name, classes=len(classes), **closed_scores, **open_scores)
    if song_set is OVENBIRDS:
        order = rng.permutation(len(songs.labels))
        names = map(get_name, songs.identify_songs([], order, learn=True))
        print_result(
            "Chingolo",
            songs=song_set.name,
            discovered=compute_agreement([songs.labels[index] for index in order], names),
        )
    if options.includes_peers:
        evaluate_peers(songs, trials_by_name)


def run_benchmark(options: Options) -> None:
    """Evaluate the Ovenbirds and the Yellowhammers."""
    classes = {
        songs: songs.list_classes(options)[: options.select_size(None, 2)]
        for songs in (OVENBIRDS, YELLOWHAMMERS)
    }
    for song_set, paths in classes.items():
        evaluate_songs(song_set, paths, options)
