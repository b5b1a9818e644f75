"""Reading song events from JSON Lines."""

import json

import pytest

from station.core.errors import InputError
from station.core.events import SongEvent
from station.core.partial_events import PartialSongEvent
from station.results.readers import EventDetail, read_event_file
from support.events import make_event, write_events

MINIMAL_EVENT = {"id": "a", "start_s": 1, "end_s": 2}


def read_events(path, detail=EventDetail.AVAILABLE):
    return [event for _, event in read_event_file(path, detail)]


def test_a_complete_event_survives_a_round_trip(tmp_path):
    expected = make_event(0, (4, 2), "a", "b")
    (event,) = read_events(write_events(tmp_path / "a.jsonl", [expected]))
    assert json.loads(json.dumps(event.to_dict())) == expected


def test_the_detail_selects_the_event_type(tmp_path):
    path = write_events(tmp_path / "a.jsonl", [make_event(0, (4, 2)), MINIMAL_EVENT])
    assert list(map(type, read_events(path))) == [SongEvent, PartialSongEvent]
    assert list(map(type, read_events(path, EventDetail.PARTIAL))) == [PartialSongEvent] * 2
    with pytest.raises(InputError, match="song a: Object missing required field `schema`"):
        read_events(path, EventDetail.COMPLETE)


def test_the_first_copy_of_the_highest_revision_is_read(tmp_path):
    changes = [
        {},
        {"id": "b"},
        {"revision": 2, "source": "first copy"},
        {"revision": 2, "source": "second copy"},
        {"revision": 1},
    ]
    path = write_events(tmp_path / "a.jsonl", [MINIMAL_EVENT | change for change in changes])
    events = read_events(path)
    assert [(event.id, event.source) for event in events] == [("b", ""), ("a", "first copy")]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"start_s": 1e300}, "start_s"),
        ({"end_s": 10**10}, "end_s"),
        ({"schema": 2}, "schema"),
        ({"id": 1}, "id"),
    ],
)
def test_an_invalid_line_is_rejected_before_any_event_is_yielded(tmp_path, change, field):
    path = write_events(tmp_path / "a.jsonl", [MINIMAL_EVENT, MINIMAL_EVENT | change])
    with pytest.raises(InputError, match=rf"line 2: not a song event \(.*\$\.{field}`\)"):
        next(read_event_file(path, EventDetail.AVAILABLE))


def test_utf16_is_decoded_and_a_legacy_code_page_is_rejected(tmp_path):
    path = tmp_path / "a.jsonl"
    text = json.dumps(make_event(0, (4, 2), "ñ"), ensure_ascii=False)
    path.write_bytes(text.encode("utf-16"))
    assert [event.theme.name for event in read_events(path)] == ["ñ"]
    path.write_bytes(text.encode("cp1252"))
    with pytest.raises(InputError, match="line 1: not UTF-8 text"):
        read_events(path)
