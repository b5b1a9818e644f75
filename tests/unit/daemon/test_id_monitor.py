"""Which status messages show a second station with this id, and how computers are told apart."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from station.config.schema import Config
from station.daemon import id_monitor
from station.storage import installation
from support.storage import FakeConnection, FakeTime


def create_monitor(**options):
    connection = FakeConnection()
    monitor = id_monitor.StationIdMonitor(Config(), connection, **options)
    return monitor, lambda status: connection.receivers["chingolo/station/status"](
        json.dumps(status).encode()
    )


def test_a_conflict_lasts_while_another_installation_publishes(monkeypatch):
    clock = FakeTime()
    monkeypatch.setattr(id_monitor, "time", clock)
    monitor, publish = create_monitor()
    for status in ({"state": "listening", "installation": monitor.installation_id}, {"state": "offline"}, []):
        publish(status)
        assert monitor.find_conflict() is None
    publish({"state": "listening", "installation": "other"})
    assert monitor.find_conflict().installation_id == "other"
    clock.now_s += id_monitor.CONFLICT_TIMEOUT_S
    assert monitor.find_conflict() is None


@pytest.mark.parametrize(("age_s", "is_conflict"), [(50, True), (3600, False)])
def test_only_a_recent_retained_status_is_a_conflict(age_s, is_conflict):
    monitor, publish = create_monitor(with_retained=True)
    time = datetime.fromtimestamp(datetime.now(UTC).timestamp() - age_s, UTC).isoformat()
    publish({"state": "listening", "installation": "other", "time": time, "clock_trusted": True})
    assert bool(monitor.find_conflict()) == is_conflict


def test_the_ids_follow_the_board_and_not_the_card(tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "BOARD_SERIAL_PATH", tmp_path / "serial")
    monkeypatch.setattr(installation, "MACHINE_ID_PATH", tmp_path / "machine-id")

    def compute_ids(board, card):
        (tmp_path / "serial").write_text(board)
        (tmp_path / "machine-id").write_text(card)
        return {installation.suggest_station_id(), installation.compute_installation_id(Path("/data"))}

    assert compute_ids("board 1", "card 1") == compute_ids("board 1", "card 2")
    assert compute_ids("board 1", "card 1").isdisjoint(compute_ids("board 2", "card 1"))
