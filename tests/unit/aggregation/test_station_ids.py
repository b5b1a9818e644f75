"""The collector separates two stations with one id, and only those."""

import json
import zlib
from collections import Counter
from types import SimpleNamespace

import pytest

from station.core.events import SongEvent
from station.storage.installation import create_store_id
from station.storage.records import Run
from station_tools.aggregation.collector import MessageProcessor
from station_tools.aggregation.replica import ReplicaStore
from support.events import make_event, make_run, make_snapshot

FIRST_STORE = create_store_id("aaaaaaaa")
SECOND_STORE = create_store_id("bbbbbbbb")
SECOND_ID = "rig~bbbbbbbb"


def send_records(replica, store_id, records, first_serial=1):
    """Return the checksum of the messages."""
    payloads = [
        (kind, json.dumps(fields | {"serial": f"{store_id}/{serial}"}).encode())
        for serial, (kind, fields) in enumerate(records, first_serial)
    ]
    messages = [SimpleNamespace(topic=f"chingolo/rig/{kind}", payload=payload) for kind, payload in payloads]
    MessageProcessor(replica, None).process_messages(messages)
    return sum(zlib.crc32(payload) for _, payload in payloads) % 2**32


def make_history(run_id, start_s, song_count, trusted=True):
    songs = [("song", make_event(start_s, (1, 1), source=run_id)) for _ in range(song_count)]
    return [*songs, ("run", make_run(start_s, 3600, run_id=run_id, trusted=trusted))]


def count_by_station(replica, record_type):
    return Counter(value.station for value in replica.list_values(record_type))


def test_a_clone_is_separated_with_its_earlier_songs_and_its_history_counts_once(tmp_path, caplog):
    shared = [("deployment", make_snapshot()), *make_history("shared", -7200, 5)]
    histories = {
        FIRST_STORE: shared + make_history("a", 0, 3),
        SECOND_STORE: shared + make_history("b", 600, 2),
    }
    with ReplicaStore(tmp_path) as replica:
        for store_id, records in histories.items():
            send_records(replica, store_id, records)
    assert f"stored as {SECOND_ID}" in caplog.text

    histories[SECOND_STORE] += make_history("c", 5000, 4)
    with ReplicaStore(tmp_path) as replica:
        checksums = {
            store_id: send_records(replica, store_id, records) for store_id, records in histories.items()
        }
        assert checksums == {store_id: replica.compute_received_checksum(store_id) for store_id in histories}
        assert count_by_station(replica, SongEvent) == {"rig": 8, SECOND_ID: 6}
        assert count_by_station(replica, Run) == {"rig": 2, SECOND_ID: 2}
        snapshots = replica.read_deployments()
        for value in replica.list_values(SongEvent) + replica.list_values(Run):
            assert snapshots[value.deployment]["station"]["id"] == value.station


@pytest.mark.parametrize(
    ("store_id", "start_s", "trusted"),
    [(create_store_id("aaaaaaaa"), 600, True), (SECOND_STORE, 3550, True), (SECOND_STORE, 600, False)],
    ids=["replaced card", "replaced board", "untrusted clock"],
)
def test_a_successor_is_the_same_station(store_id, start_s, trusted):
    with ReplicaStore(None) as replica:
        send_records(replica, FIRST_STORE, make_history("a", 0, 3))
        send_records(replica, store_id, make_history("b", start_s, 2, trusted))
        assert count_by_station(replica, SongEvent) == {"rig": 5}


def test_a_conflict_in_the_status_separates_stations_without_a_trusted_clock():
    with ReplicaStore(None) as replica:
        send_records(replica, FIRST_STORE, make_history("a", 0, 3, trusted=False))
        send_records(replica, SECOND_STORE, make_history("b", 0, 2, trusted=False))
        status = {"state": "listening", "installation": "aaaaaaaa", "other_installation": "bbbbbbbb"}
        message = SimpleNamespace(
            topic="chingolo/rig/status", payload=json.dumps(status).encode(), retain=False
        )
        MessageProcessor(replica, None).process_messages([message, message])
        assert count_by_station(replica, SongEvent) == {"rig": 3, SECOND_ID: 2}
