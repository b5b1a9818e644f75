"""The matching of labelled onsets to detections, and the parsing of label tables."""

import pytest

from station.config.schema import Config
from station.core.errors import InputError
from station.results.dataset import EventDataset
from station_tools.reporting.sample_key import SampleKey
from station_tools.reporting.scoring import count_matched_onsets, score_sample
from support.events import make_event, write_events


@pytest.mark.parametrize(
    ("onset_s", "detection", "expected_count"),
    [
        (8.9, (10, 13), 0),
        (9.0, (10, 13), 1),
        (13.0, (10, 13), 1),
        (13.1, (10, 13), 0),
        (11.0, (10, 10.2), 1),
        (11.1, (10, 10.2), 0),
    ],
)
def test_onset_matches_inside_a_detection_or_within_1_s_of_its_start(onset_s, detection, expected_count):
    assert count_matched_onsets([onset_s], [detection]) == expected_count


def test_matching_is_one_to_one():
    assert count_matched_onsets([10, 11, 12], [(10, 13)]) == 1
    assert count_matched_onsets([10], [(10, 13), (10, 13)]) == 1


def test_onset_takes_the_detection_that_ends_first_and_inputs_are_not_modified():
    onsets_s = [16, 11]
    detections = [(10, 18), (11, 12)]
    assert count_matched_onsets(onsets_s, detections) == 2
    assert (onsets_s, detections) == ([16, 11], [(10, 18), (11, 12)])


def score_labels(directory, song_rows="", minute_rows=""):
    """Score a sample of two songs, a decoy, and the minute from 100 s that contains both songs."""
    events = [make_event(110, None, "4a", id="first"), make_event(130, None, "4b", id="second")]
    key = SampleKey(
        songs={"a.wav": "first", "b.wav": "second", "c.wav": None}, minutes={"m.wav": "run 100.000"}
    )
    key.write_file(directory)
    (directory / "songs.csv").write_text(f"file,bird,theme\n{song_rows}")
    (directory / "minutes.csv").write_text(f"file,starts_s\n{minute_rows}")
    dataset = EventDataset(write_events(directory / "events.jsonl", events), Config())
    return score_sample(dataset, directory)


def test_scores_exclude_decoys_and_offset_onsets_by_the_start_of_the_minute(tmp_path):
    scores = score_labels(tmp_path, "a.wav,Yes,4A\nb.wav,no,\nc.wav,yes,4a\n", "m.wav,9.5 30 50\n")
    assert [(score["measure"], score["right"], score["of"]) for score in scores] == [
        ("precision", 1, 2),
        ("recall", 2, 3),
        ("theme named right", 1, 1),
    ]


@pytest.mark.parametrize(
    ("song_rows", "minute_rows", "message"),
    [
        ("a.wav,,\n", "m.wav,\n", "has no labels yet"),
        ("a.wav,maybe,\n", "", "line 2: bird is 'maybe'"),
        ("a.wav,yes,\na.wav,no,\n", "", "line 3: 'a.wav' is not in the sample, or is duplicated"),
        ("", "m.wav,61\n", "line 2: a start lies outside the minute"),
    ],
)
def test_invalid_labels_are_rejected(tmp_path, song_rows, minute_rows, message):
    with pytest.raises(InputError, match=message):
        score_labels(tmp_path, song_rows, minute_rows)
