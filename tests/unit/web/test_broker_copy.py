"""The validation and the limits of a broker's messages."""

import json

import pytest

from station.mqtt.payloads import MAX_PAYLOAD_BYTES
from station_tools.web import broker_copy
from station_tools.web.broker_copy import BrokerCopy
from support.events import make_event, read_stored


@pytest.mark.parametrize(
    "payload",
    [
        pytest.param(b"", id="empty"),
        pytest.param(b"\xff", id="not UTF-8"),
        pytest.param(b'{"id": 1}', id="wrong schema"),
        pytest.param(b'{"extra": ' + b"[" * 50_000, id="deeply nested"),
        pytest.param(json.dumps(make_event(0, (1e300, 0))).encode(), id="out of range"),
        pytest.param(
            json.dumps(make_event(0, None, state="listening", site="x" * MAX_PAYLOAD_BYTES)).encode(),
            id="oversized",
        ),
    ],
)
def test_invalid_payload_is_ignored(tmp_path, payload):
    copy = BrokerCopy(tmp_path)
    for subtopic in ("song", "status"):
        copy.receive_message(f"chingolo/north/{subtopic}", payload, is_retained=False)
    copy.write_pending()
    assert (read_stored(tmp_path), copy.statuses.list_stations()) == ([], [])


def test_limit_of_songs_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(broker_copy, "MAX_RECORD_COUNT", 2)
    copy = BrokerCopy(tmp_path)
    for _ in range(3):
        copy.receive_message("chingolo/rig/song", json.dumps(make_event(0, None)).encode(), is_retained=False)
        copy.write_pending()
    assert len(read_stored(tmp_path)) == 2
    assert "Only 2 songs" in copy.statuses.broker_problem
