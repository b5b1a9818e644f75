"""A cloned card beside its original, on a real broker."""

import shutil

import station
from station.storage.event_store import EventStore
from station.storage.records import Record
from support.commands import BIN_DIRECTORY, wait_until
from support.events import make_bout, make_snapshot, read_stored, write_store
from support.scenes import write_config


def test_a_clone_is_reported_by_both_daemons_the_doctor_and_the_collector(harness):
    write_store(harness.storage_directory, make_bout(0, (4, 2), "a"))
    snapshot = make_snapshot(site="array-abcdef")
    with EventStore(harness.storage_directory, writing=True) as store:
        store.put_records([Record.from_dict("deployment", snapshot)])
    clone_directory = shutil.copytree(harness.storage_directory, harness.directory / "clone/state")
    write_store(clone_directory, make_bout(100, (4, 2), "a", count=5))
    harness.start_broker()
    harness.start_subscriber()
    harness.start_process(
        BIN_DIRECTORY / "station-tools", "collect", "replica", "--config", harness.write_config()
    )
    wait_until(lambda: "Connected to the broker" in (harness.directory / "services.log").read_text())
    harness.start_daemon()
    status = harness.wait_for_state("no_recorder")
    assert (status["id_problem"], status["site"]) == (None, "array-abcdef")  # the stored site of its array
    wait_until(lambda: len(read_stored(harness.directory / "replica")) == 8)

    clone_config = write_config(
        clone_directory.parent,
        station={"id": "rig"},
        audio={"device": "vmic"},
        mqtt={"host": "127.0.0.1", "port": harness.port},
        storage={"directory": str(clone_directory)},
    )
    harness.start_process(BIN_DIRECTORY / "station", "run", "--config", clone_config, log="clone.log")
    wait_until(
        lambda: (
            len(
                {
                    status["installation"]
                    for status in harness.list_payloads("status")
                    if status.get("id_problem")
                }
            )
            == 2
        )
    )
    assert "two stations publish as 'rig'" in harness.read_log()
    assert "its own station.id" in harness.run_doctor()["broker"]["remedy"]

    def list_stations():
        return [song["station"].partition("~")[1] for song in read_stored(harness.directory / "replica")]

    wait_until(lambda: sorted(list_stations()) == [""] * 8 + ["~"] * 5)
    birds = station.count_individuals(station.read_events(harness.directory / "replica"))
    assert sorted(len(bird.songs) for bird in birds) == [5, 8]
