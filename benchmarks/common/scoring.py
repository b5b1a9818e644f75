"""Match events to true songs, and score positions and partitions.

A song that is missed or has no position has an infinite error, so declining hard songs gains nothing.
Errors are horizontal.
"""

import csv
import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

from benchmarks.common.annotations import Interval
from station.core.events import SongEvent

MIN_MATCH_IOU = 0.3
CONFIDENTLY_WRONG_RATIO = 3  # of the actual error to the stated one


@dataclass(frozen=True, kw_only=True)
class TrueSong:
    """A row of truth.csv. The times are those at the nearest microphone."""

    start_s: float
    end_s: float
    x: float
    y: float
    bird: str = ""
    theme: str = ""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A true song and its event, which is None if it was missed."""

    song: TrueSong
    event: SongEvent | None

    @property
    def error_m(self) -> float:
        """The distance from the true position."""
        position = self.event and self.event.position
        return math.hypot(position.x - self.song.x, position.y - self.song.y) if position else math.inf

    @property
    def stated_error_m(self) -> float:
        """The event's `position.error_m`, or infinity without a position."""
        position = self.event and self.event.position
        return position.error_m if position else math.inf

    def is_confidently_wrong(self, tolerance_m: float) -> bool:
        """Return whether the error exceeds both `tolerance_m` and three times the stated error."""
        return self.error_m > max(tolerance_m, CONFIDENTLY_WRONG_RATIO * self.stated_error_m)


def read_truth(directory: Path) -> list[TrueSong]:
    """Return the songs of the directory's truth.csv."""
    with (directory / "truth.csv").open(newline="") as file:
        return msgspec.convert(list(csv.DictReader(file)), list[TrueSong], strict=False)


def compute_iou(first: Interval, second: Interval) -> float:
    """Return the intersection over union of two intervals."""
    starts_s, ends_s = zip(first, second, strict=True)
    return max(0, min(ends_s) - max(starts_s)) / (max(ends_s) - min(starts_s))


def match_songs(songs: Sequence[TrueSong], events: Sequence[SongEvent]) -> list[Outcome]:
    """Pair songs with events that overlap them in time, one to one. Among several, the nearest wins."""
    gains = np.zeros((len(songs), len(events)))
    for row, song in enumerate(songs):
        for column, event in enumerate(events):
            if compute_iou((song.start_s, song.end_s), (event.start_s, event.end_s)) >= MIN_MATCH_IOU:
                gains[row, column] = 1 + 1 / (1 + Outcome(song=song, event=event).error_m)
    pairs = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
    events_by_row = {row: events[column] for row, column in pairs if gains[row, column]}
    return [Outcome(song=song, event=events_by_row.get(row)) for row, song in enumerate(songs)]


def compute_mean(values: Iterable[float]) -> float:
    """Return the mean, which for booleans is the fraction that are true, or NaN of no values."""
    items = list(values)
    return sum(items) / len(items) if items else math.nan


def average_scores(scores: list[dict[str, float]]) -> dict[str, float]:
    """Return the mean of each figure."""
    return {name: compute_mean(trial[name] for trial in scores) for name in scores[0]}


def score_detection(outcomes: Sequence[Outcome], event_count: int) -> dict[str, float]:
    """Return the fractions of the songs and of the events that are matched."""
    matched_count = sum(outcome.event is not None for outcome in outcomes)
    return {"recall": matched_count / len(outcomes), "precision": matched_count / max(1, event_count)}


def score_errors(errors_m: Sequence[float], tolerance_m: int) -> dict[str, float]:
    """Return the number of songs, the fraction within `tolerance_m`, and the median error."""
    return {
        "songs": len(errors_m),
        f"within_{tolerance_m}m": compute_mean(error_m <= tolerance_m for error_m in errors_m),
        "median_error_m": float(np.median(errors_m)),
    }


def score_positions(outcomes: Sequence[Outcome], tolerance_m: int) -> dict[str, float]:
    """Return `score_errors`, and how well the stated errors hold."""
    located = [outcome for outcome in outcomes if math.isfinite(outcome.error_m)]
    return score_errors([outcome.error_m for outcome in outcomes], tolerance_m) | {
        "inside_stated_error": compute_mean(outcome.error_m <= outcome.stated_error_m for outcome in located),
        "confidently_wrong": compute_mean(outcome.is_confidently_wrong(tolerance_m) for outcome in outcomes),
    }


def compute_agreement(
    expected: Iterable[Hashable], actual: Iterable[Hashable], unassigned: Hashable = None
) -> float:
    """Return the adjusted Rand index. A song whose `actual` label is `unassigned` is a cluster of its own."""
    labels = [f"alone {index}" if label == unassigned else str(label) for index, label in enumerate(actual)]
    return float(adjusted_rand_score(list(map(str, expected)), labels))


def compute_purity(clusters: Collection[Sequence[Hashable]]) -> float:
    """Return the fraction of the true labels in `clusters` that are the commonest of their cluster."""
    return sum(max(Counter(labels).values()) for labels in clusters) / sum(map(len, clusters))
