"""The stored records and their published texts."""

import json

import pytest

from station.storage.records import Record, StopReason
from support.events import make_event


def test_the_published_stop_reasons_are_stable():
    assert {reason.name: reason.describe() for reason in StopReason} == {
        "STOPPED": "the station was stopped",
        "SCHEDULE": "the schedule",
        "OVERLOAD": "the processor fell behind",
        "RECORDER_FAILURE": "The recorder",
        "END_OF_RECORDING": "the recording ended",
        "UNFINISHED": "the station was killed or lost power, unless it is still listening",
    }
    assert StopReason.RECORDER_FAILURE.describe("'H6' is absent") == "The recorder 'H6' is absent"


def test_a_song_is_serialized_as_it_is_published():
    event = make_event(0.5, (1.0, 2.0), "a")
    record = Record.from_value(Record.from_dict("song", event).value)
    assert (record.kind, json.loads(record.content)) == ("song", event)
    assert json.loads(record.content)["time"] == "2027-01-04T09:00:00.500Z"


def test_unknown_fields_are_preserved_and_invalid_ones_are_refused():
    event = make_event(0, None, future_field=[1, 2])
    assert json.loads(Record.from_dict("song", event).content) == event
    with pytest.raises(ValueError, match="snr_db"):
        Record.from_dict("song", event | {"snr_db": "high"})
