"""`station-tools collect`, through restarts and a broker that drops queued messages."""

import json
import sqlite3
import sys
from contextlib import closing

from support.commands import BIN_DIRECTORY, run_station, run_tools, wait_until
from support.events import make_bout, make_event, make_run, make_snapshot, read_csv, read_stored, write_store
from support.storage import count_unsent, make_untrusted_clock

# What the broker drops of a resent range is requested again at the next status, which would take a minute.
FAST_HEARTBEAT_SCRIPT = """
import sys, station.cli.main, station.daemon.status
station.daemon.status.HEARTBEAT_INTERVAL_S /= 30
station.cli.main.main(sys.argv[2:])
"""
FAST_HEARTBEAT_WRAPPER = (sys.executable, "-c", FAST_HEARTBEAT_SCRIPT)


def count_songs(directory, date=""):
    query = "SELECT count(*) FROM songs WHERE event ->> 'time' LIKE ?"
    with closing(sqlite3.connect(f"file:{directory}/songs.sqlite?mode=ro", uri=True)) as database:
        return database.execute(query, [f"{date}%"]).fetchone()[0]


def start_collector(harness):
    """Collect into the directory "replica", and return the process once it has connected."""
    log_path = harness.directory / "collect.log"
    log_path.write_text("")
    command = [BIN_DIRECTORY / "station-tools", "collect", "replica", "--config", harness.write_config()]
    process = harness.start_process(*command, log=log_path.name)
    wait_until(lambda: "Connected" in log_path.read_text())
    return process


def terminate_process(process):
    process.terminate()
    process.wait()


def test_each_song_is_collected_once_through_restarts_and_dropped_messages(harness):
    replica_directory = harness.directory / "replica"
    write_store(harness.storage_directory, make_bout(0, (4, 2), "a", count=3000), [make_run(0, 30_000)])
    broker = harness.start_broker()
    collector = start_collector(harness)
    collector.kill()
    collector.wait()
    daemon = harness.start_daemon()  # mosquitto queues 1000 messages for a disconnected client
    wait_until(lambda: not count_unsent(harness))
    terminate_process(daemon)
    collector = start_collector(harness)
    wait_until(lambda: count_songs(replica_directory) > 0)
    collector.kill()
    terminate_process(broker)
    assert count_songs(replica_directory) < 3000

    harness.start_broker()
    start_collector(harness)
    harness.start_daemon(*FAST_HEARTBEAT_WRAPPER)
    wait_until(lambda: count_songs(replica_directory) == 3000, 150)

    client = harness.start_subscriber()
    other_snapshot = make_snapshot("other")
    client.publish("chingolo/other/deployment", json.dumps(other_snapshot), 1)
    other_songs = make_bout(0, (4, 2), "a", station="other", deployment=other_snapshot["id"])
    invalid_songs = [{}, make_event(0, None)]  # the second names another station than its topic
    for song in invalid_songs + 2 * other_songs:
        client.publish("chingolo/other/song", json.dumps(song), 1)
    wait_until(lambda: count_songs(replica_directory) == 3008)

    individuals = run_station("census", replica_directory)
    song_counts = [(individual["station"], len(individual["songs"])) for individual in individuals]
    assert song_counts == [("other", 8), ("rig", 3000)]
    export_path = harness.directory / "songs.csv"
    run_station("export", replica_directory, "--only", other_snapshot["id"], "--out", export_path)
    assert [row["id"] for row in read_csv(export_path)] == [song["id"] for song in other_songs]
    report_path = harness.directory / "report.html"
    run_tools("report", replica_directory, "--out", report_path)
    assert "8.33 hours listened" in report_path.read_text()


def test_a_clock_correction_that_the_broker_dropped_reaches_the_collector(harness):
    replica_directory = harness.directory / "replica"
    songs = make_bout(0, (4, 2), "a", count=1500, clock=make_untrusted_clock(0))
    write_store(harness.storage_directory, songs)
    harness.start_broker(settings="max_queued_messages 100\n")
    daemon = harness.start_daemon()
    wait_until(lambda: "Connected" in harness.read_log() and not count_unsent(harness))
    collector = start_collector(harness)
    wait_until(lambda: count_songs(replica_directory, "2027-01-04"))
    terminate_process(collector)
    terminate_process(daemon)

    run_station("clock", "2027-01-06 06:00Z", "--song", songs[0]["id"], "--config", harness.write_config())
    harness.start_daemon(*FAST_HEARTBEAT_WRAPPER)
    wait_until(lambda: not count_unsent(harness))
    start_collector(harness)
    wait_until(lambda: count_songs(replica_directory, "2027-01-06") == len(songs), 150)
    assert len(read_stored(replica_directory)) == len(songs)
