"""The benchmarks' scores, on cases whose answer is known."""

import math
from pathlib import Path

import msgspec
import pytest

from benchmarks.common.annotations import Annotation, Clip, merge_intervals
from benchmarks.common.scoring import (
    TrueSong,
    compute_agreement,
    compute_purity,
    match_songs,
    score_detection,
    score_positions,
)
from benchmarks.detection.scoring import score_clips
from station import SongEvent
from support.events import make_event


def create_event(start_s, position_m):
    """Return an event of 2 s, with a stated error of 0.4 m."""
    return msgspec.convert(make_event(start_s, position_m), SongEvent)


def create_clip(*annotations):
    return Clip(
        path=Path(),
        annotations=[Annotation(interval=interval, kind=kind, label="") for interval, kind in annotations],
    )


def test_missed_and_unlocated_songs_count_as_errors():
    songs = [TrueSong(start_s=start_s, end_s=start_s + 2, x=0, y=0) for start_s in (0, 10, 20, 30, 40)]
    events = [
        create_event(0, (0.3, 0)),
        create_event(10, (0, 0.9)),
        create_event(20, (3, 4)),
        create_event(30, None),
        create_event(41.5, (0, 0)),  # overlaps too little
        create_event(50, (0, 0)),
    ]
    outcomes = match_songs(songs, events)
    assert [outcome.error_m for outcome in outcomes] == [0.3, 0.9, 5, math.inf, math.inf]
    assert score_detection(outcomes, len(events)) == {"recall": 4 / 5, "precision": 4 / 6}
    assert score_positions(outcomes, 1) == {
        "songs": 5,
        "within_1m": 2 / 5,
        "median_error_m": 5,
        "inside_stated_error": 1 / 3,
        "confidently_wrong": 1 / 5,
    }


def test_overlapping_songs_are_matched_one_to_one_by_position():
    songs = [TrueSong(start_s=0, end_s=2, x=x_m, y=0) for x_m in (0, 10, 20)]
    outcomes = match_songs(songs, [create_event(0, (10, 0)), create_event(0.5, (0, 0))])
    assert [outcome.error_m for outcome in outcomes] == [0, 0, math.inf]


def test_unassigned_songs_do_not_form_a_cluster():
    assert compute_agreement("aabb", [2, 2, 1, 1]) == 1
    assert compute_agreement("aabb", [1, 1, None, None]) == pytest.approx(4 / 7)
    assert compute_purity(["aab", "c"]) == 3 / 4


def test_clips_are_scored_by_song_and_by_clip():
    results = [
        # Two notes form one song, which is matched. The second song is covered by an overlong event.
        (create_clip(((0, 0.5), "bird"), ((0.8, 1.5), "bird"), ((5, 6), "bird")), 10, [(0, 1.4), (4, 9)]),
        (create_clip(((1, 2), "bird")), 10, []),
        (create_clip(((1, 2), "insect")), 10, [(1, 2)]),
        (create_clip(((1, 2), "ignore")), 10, [(1, 2)]),
        (create_clip(), 10, []),
    ]
    assert score_clips(results) == {
        "songs": 3,
        "other_clips": 2,
        "songs_found": 2 / 3,
        "songs_matched": 1 / 3,
        "bird_clips_detected": 1 / 2,
        "other_clips_detected": 1 / 2,
    }


def test_nested_and_nearby_intervals_are_merged():
    assert merge_intervals([(4, 5), (0, 2), (0.5, 1), (2.5, 3)]) == [(0, 3), (4, 5)]
