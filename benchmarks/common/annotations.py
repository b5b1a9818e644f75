"""Field clips with a table of the sounds in them."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common.options import Options
from station.audio.files import read_song
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ

Interval = tuple[float, float]  # start and end, in seconds

NIPS4B_PART = "annotated/nips4b"
MAX_GAP_S = 0.6  # between the annotated notes of one song
SONG_MARGIN_S = 0.2


@dataclass(frozen=True, kw_only=True)
class Annotation:
    """A row of labels.csv. `kind` is bird, ignore, or another animal."""

    interval: Interval
    kind: str
    label: str


@dataclass(frozen=True, kw_only=True)
class Clip:
    """A file of one channel, with its annotations."""

    path: Path
    annotations: list[Annotation]

    def list_intervals(self, kind: str) -> list[Interval]:
        """Return the intervals of one kind."""
        return [annotation.interval for annotation in self.annotations if annotation.kind == kind]

    def group_bird_intervals(self) -> dict[str, list[Interval]]:
        """Return the intervals of birds, by label."""
        intervals = defaultdict(list)
        for annotation in self.annotations:
            if annotation.kind == "bird":
                intervals[annotation.label].append(annotation.interval)
        return intervals

    def read_excerpts(self, intervals: list[Interval], margin_s: float = SONG_MARGIN_S) -> list[FloatArray]:
        """Return the audio of each interval, with `margin_s` on both sides."""
        waveform = read_song(self.path)
        return [
            waveform[
                max(0, int((start_s - margin_s) * SAMPLE_RATE_HZ)) : int((end_s + margin_s) * SAMPLE_RATE_HZ)
            ]
            for start_s, end_s in intervals
        ]


def list_clips(options: Options, part: str) -> list[Clip]:
    """Return every clip in a part of the data directory, including those without annotations."""
    (table_path,) = options.list_data(part, "labels.csv")
    annotations = defaultdict(list)
    with table_path.open(newline="") as file:
        for row in csv.DictReader(file):
            interval = (float(row["start_s"]), float(row["end_s"]))
            annotations[row["file"]].append(
                Annotation(interval=interval, kind=row["kind"], label=row["label"])
            )
    paths = [path for path in options.list_data(part, "*") if path.suffix in (".flac", ".ogg")]
    return [Clip(path=path, annotations=annotations[path.name]) for path in paths]


def merge_intervals(intervals: list[Interval]) -> list[Interval]:
    """Join the intervals that are less than MAX_GAP_S apart."""
    merged: list[Interval] = []
    for start_s, end_s in sorted(intervals):
        if merged and start_s - merged[-1][1] < MAX_GAP_S:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end_s))
        else:
            merged.append((start_s, end_s))
    return merged
