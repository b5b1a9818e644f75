"""A user's correction, and how its songs are found again after a new analysis has changed their ids."""

import dataclasses
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from station.core.arrays import BoolArray, IntArray
from station.core.intervals import compute_matching_overlap_s
from station.core.timestamps import format_utc_timestamp
from station.identification.theme_names import ThemeReference
from station.results.categorical import MISSING
from station.results.song_table import SongTable, compute_key

# A stored format. `source` and `key` are values of `compute_key`.
ANCHOR_DTYPE = np.dtype(
    [
        ("key", "<i8"),
        ("source", "<i8"),
        *((name, "<f8") for name in ("start_s", "end_s", "x_m", "y_m")),
        ("is_of_bird", "?"),  # its whole bird was corrected
    ]
)
MAX_POSITION_CHANGE_M = 3.0  # beyond twice the new error; a simultaneous song farther away is another bird's
MIN_SAME_INTERVAL_RATIO = 0.85  # intersection over union, from which a song may have moved any distance
CANDIDATE_COUNT = 4  # songs on either side of an anchor's start

Anchors = NDArray[np.void]


class CorrectedField(StrEnum):
    """What a correction sets. The values are stored and printed."""

    INDIVIDUAL = "individual"
    THEME = "theme"
    SPECIES = "species"
    NOT_BIRD = "not_bird"
    SITE = "site"


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What a correction applies to, beside the songs of its anchors."""

    birds: tuple[str, ...] = ()  # all of whose songs are among the anchors
    themes: tuple[ThemeReference, ...] = ()  # all of their songs, also later ones
    sites: tuple[str, ...] = ()  # or deployments, or stations; all of their songs and runs ...
    start: datetime | None = None  # ... from this time
    end: datetime | None = None  # ... until before this one


@dataclass(frozen=True, kw_only=True)
class Correction:
    """An entry of the log."""

    number: int = 0  # from 1, once it is logged
    time: datetime
    field: CorrectedField
    value: ThemeReference  # only a theme has more than a name
    scope: Scope
    last_song_number: int  # songs above it were added after the correction
    remaining_count: int = 0  # songs that it left with the birds from which it took some
    song_count: int = 0  # that it changed or confirmed
    undone: datetime | None = None
    anchors: Any = dataclasses.field(default=None, compare=False, repr=False)  # `Anchors`, not in the JSON

    def to_dict(self) -> dict[str, object]:
        """Return the fields that `station corrections list` prints."""
        scope = self.scope
        names = [*scope.birds, *(theme.name for theme in scope.themes), *scope.sites]
        limits = {"from": scope.start, "until": scope.end}
        period = [f"{word} {format_utc_timestamp(time)}" for word, time in limits.items() if time]
        return {
            "correction": self.number,
            "time": format_utc_timestamp(self.time),
            "field": self.field.value,
            "value": self.value.name or None,
            "of": ", ".join(names + period) or None,
            "songs": self.song_count,
            "undone": self.undone and format_utc_timestamp(self.undone),
        }


@dataclass(frozen=True, kw_only=True)
class AnchoredCorrection:
    """A correction with the present rows of its anchors."""

    correction: Correction
    rows: IntArray
    bird_rows: IntArray  # those of them whose whole bird was corrected

    @classmethod
    def from_songs(cls, correction: Correction, songs: SongTable) -> Self:
        """Find the anchors by their ids, or else by their source and time."""
        is_of_bird = correction.anchors["is_of_bird"]
        bird_rows = _find_rows(songs, correction.anchors[is_of_bird])
        rows = np.concatenate([bird_rows, _find_rows(songs, correction.anchors[~is_of_bird])])
        return cls(correction=correction, rows=rows, bird_rows=bird_rows)


def create_anchors(songs: SongTable, rows: IntArray, is_of_bird: BoolArray | bool = False) -> Anchors:
    """Return the id, source, time and position of `rows`."""
    anchors = np.zeros(len(rows), ANCHOR_DTYPE)
    anchors["key"] = songs.key[rows]
    anchors["source"] = _compute_source_keys(songs)[songs.source.codes[rows]]
    anchors["start_s"] = songs.start_s[rows]
    anchors["end_s"] = songs.start_s[rows] + songs.duration_s[rows]
    anchors["x_m"] = songs.x_m[rows]
    anchors["y_m"] = songs.y_m[rows]
    anchors["is_of_bird"] = is_of_bird
    return anchors


def _find_rows(songs: SongTable, anchors: Anchors) -> IntArray:
    rows = songs.find_rows(anchors["key"])
    lost = anchors[rows == MISSING]
    found_rows = [rows[rows != MISSING]]
    if len(lost) and len(songs):
        source_keys = _compute_source_keys(songs)
        for code in np.flatnonzero(np.isin(source_keys, lost["source"])).tolist():
            source = songs.source.values[code]
            if source in songs.rows_by_source and source:  # times of unknown sources cannot be compared
                source_anchors = lost[lost["source"] == source_keys[code]]
                found_rows.append(_match_by_time(songs, songs.rows_by_source[source], source_anchors))
    return np.concatenate(found_rows)


def _compute_source_keys(songs: SongTable) -> IntArray:
    return np.fromiter(map(compute_key, songs.source.values), np.int64)


def _match_by_time(songs: SongTable, source_rows: IntArray, anchors: Anchors) -> IntArray:
    """Return the row that overlaps each anchor best, if one does so enough."""
    source_rows = source_rows[np.argsort(songs.start_s[source_rows])]
    nearest_indices = np.searchsorted(songs.start_s[source_rows], anchors["start_s"])[:, None]
    offsets = np.arange(-CANDIDATE_COUNT, CANDIDATE_COUNT)
    rows = source_rows[(nearest_indices + offsets).clip(0, len(source_rows) - 1)]  # (anchors, candidates)
    anchors = anchors[:, None]
    start_s = songs.start_s[rows]
    end_s = start_s + songs.duration_s[rows]
    overlap_s = compute_matching_overlap_s((start_s, end_s), (anchors["start_s"], anchors["end_s"]))
    distance_m = np.hypot(songs.x_m[rows] - anchors["x_m"], songs.y_m[rows] - anchors["y_m"])
    is_elsewhere = distance_m > MAX_POSITION_CHANGE_M + 2 * songs.error_m[rows]
    union_s = np.maximum(end_s, anchors["end_s"]) - np.minimum(start_s, anchors["start_s"])
    overlap_ratio = overlap_s / np.maximum(union_s, np.finfo(float).eps)
    is_same_interval = overlap_ratio > MIN_SAME_INTERVAL_RATIO
    is_candidate = (overlap_s > 0) & (is_same_interval | ~is_elsewhere)
    scores = np.where(is_candidate, overlap_ratio + ~is_elsewhere, 0)
    best_rows = np.take_along_axis(rows, scores.argmax(axis=1)[:, None], axis=1)[:, 0]
    return np.asarray(best_rows[is_candidate.any(axis=1)])
