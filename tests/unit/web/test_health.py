"""A station's state by the age and the origin of its status."""

import os
import time
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from station.daemon.status_file import STATUS_FILENAME, StationStatus, write_status_file
from station.mqtt.payloads import Status
from station.storage.records import Run, StopReason
from station_tools.web import health
from station_tools.web.health import StatusBoard
from support.events import make_run


def make_status(age_s=0, **fields):
    time = datetime.now(UTC) - timedelta(seconds=age_s)
    return Status(**{"state": "listening", "time": time, "clock_trusted": True} | fields)


def summarize_stations(board, runs=()):
    return [(station.title, station.severity) for station in board.list_stations(runs)]


@pytest.mark.parametrize(
    ("age_s", "fields", "is_retained", "expected"),
    [
        (10, {}, True, ("Listening", "good")),
        (120, {}, True, ("Last heard 2 minutes ago", "fault")),
        (-3600, {}, True, ("Last heard at an unknown time", "fault")),
        (0, {"clock_trusted": False}, True, ("Last heard at an unknown time", "fault")),
        (9999, {"clock_trusted": False}, False, ("Listening, with a warning", "warning")),
        (0, {"disk_free_mb": 1}, False, ("Listening, with a warning", "warning")),
        (0, {"storage_problem": "full", "dropouts": 1}, False, ("Listening, with a fault", "fault")),
        (0, {"state": "resting"}, False, ("Resting on schedule", "good")),
        (0, {"state": "no_recorder"}, False, ("No recorder", "fault")),
        (0, {"state": "offline", "time": None}, True, ("Offline", "fault")),
    ],
)
def test_title_and_severity(age_s, fields, is_retained, expected):
    board = StatusBoard()
    board.set_status("rig", make_status(age_s, **fields), is_retained=is_retained)
    assert summarize_stations(board) == [expected]


def test_status_ages_and_a_reconnection_does_not_renew_it(monkeypatch):
    board = StatusBoard()
    status = make_status(clock_trusted=False)
    board.set_status("rig", status, is_retained=False)
    later_s = time.time() + 7200
    monkeypatch.setattr(health.time, "time", lambda: later_s)
    board.set_status("rig", status, is_retained=True)
    assert summarize_stations(board) == [("Last heard 2 hours ago", "fault")]


def test_station_limit_rejects_only_new_stations(monkeypatch):
    monkeypatch.setattr(health, "MAX_STATION_COUNT", 1)
    board = StatusBoard()
    for station_id, state in (("north", "listening"), ("south", "listening"), ("north", "resting")):
        board.set_status(station_id, make_status(state=state), is_retained=False)
    assert summarize_stations(board) == [("Resting on schedule", "good")]


def test_status_file_is_dated_by_its_clock_and_survives_a_torn_read(tmp_path):
    board = StatusBoard(tmp_path)
    write_status_file(tmp_path, StationStatus(station="rig", status=make_status(problem="x" * 5000)))
    write_status_file(tmp_path, StationStatus(station="rig", status=make_status(3 * 86_400)))
    assert summarize_stations(board) == [("Last heard 3 days ago", "fault")]
    os.truncate(tmp_path / STATUS_FILENAME, 20)
    assert summarize_stations(board) == [("Last heard 3 days ago", "fault")]


def test_store_without_a_status_is_judged_by_its_last_run():
    fields = make_run(0, 600, str(StopReason.UNFINISHED))
    start = datetime.now(UTC) - timedelta(seconds=630)
    runs = [msgspec.convert(fields | {"time": start.isoformat()}, Run)]
    assert summarize_stations(StatusBoard(), runs) == [("Listening", "good")]
