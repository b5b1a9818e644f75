"""Locked databases, and full or read-only disks, neither stop the daemon nor lose its songs."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from station.storage.event_store import EventStore
from station.storage.records import Record
from support.commands import BIN_DIRECTORY, run_process, wait_until
from support.events import make_event, read_csv
from support.storage import copy_released_store, record_first_song

requires_namespaces = pytest.mark.skipif(
    subprocess.run(["unshare", "-rm", "true"]).returncode != 0, reason="mounting needs user namespaces"
)


def build_read_only_wrapper(directory):
    """Return a command prefix under which `directory` is a read-only mount."""
    script = 'mount --bind "$0" "$0" && mount -o remount,ro,bind "$0" && exec "$@"'
    return "unshare", "-rm", "sh", "-c", script, str(directory)


def test_write_locks_of_other_connections_do_not_block_the_daemon(harness):
    harness.start_services()
    harness.start_daemon()
    harness.wait_for_state("listening")
    paths = list(harness.storage_directory.rglob("*.sqlite"))
    assert len(paths) == 3
    connections = [harness.enter_context(closing(sqlite3.connect(path))) for path in paths]
    for connection in connections:
        connection.execute("BEGIN EXCLUSIVE")
    harness.play_audio(record_first_song())
    wait_until(lambda: harness.list_payloads("song"), 20)
    for problem in ("songs wait in memory", "the library is unavailable", "clips cannot be stored"):
        harness.wait_for_status("storage_problem", problem)

    for connection in connections:
        connection.rollback()
    query = (
        "SELECT unnamed, packed NOT NULL FROM records LEFT JOIN features USING (number) WHERE kind = 'song'"
    )
    wait_until(lambda: harness.query_store(query) == [(0, 1)])
    harness.wait_for_status("storage_problem", None)
    assert harness.list_payloads("status")[-1]["shed_s"] == 0


@requires_namespaces
def test_on_a_full_disk_songs_are_still_stored_and_published(harness):
    harness.storage_directory.mkdir()
    harness.start_services()
    mount_script = 'mount -t tmpfs -o size=240m disk state && exec "$@"'
    daemon = harness.start_daemon("unshare", "-rm", "sh", "-c", mount_script, "-")
    harness.wait_for_state("listening")
    mount_path = Path(f"/proc/{daemon.pid}/root{harness.storage_directory}")

    def count_rows(filename, table):
        wrapper = ["nsenter", "-t", str(daemon.pid), "-U", "-m", "--preserve-credentials"]
        command = [*wrapper, "sqlite3", harness.storage_directory / filename, f"SELECT count(*) FROM {table}"]
        return int(run_process(*command).stdout or -1)

    def play_song(expected_count):
        harness.play_audio(record_first_song()).wait()
        wait_until(lambda: len({song["id"] for song in harness.list_payloads("song")}) == expected_count)

    play_song(1)
    wait_until(lambda: count_rows("clips.sqlite", "clips") == 1)
    harness.start_process("dd", "if=/dev/zero", f"of={mount_path}/filler", "bs=1M").wait()
    play_song(2)
    wait_until(lambda: (count_rows("clips.sqlite", "clips"), count_rows("songs.sqlite", "songs")) == (1, 2))
    harness.start_process("dd", "if=/dev/zero", f"of={mount_path}/second-filler", "bs=4k").wait()
    for expected_count in (3, 4, 5):
        play_song(expected_count)
    harness.wait_for_status("storage_problem", "songs wait in memory")
    (mount_path / "filler").unlink()
    wait_until(lambda: count_rows("songs.sqlite", "features") == 5)


@requires_namespaces
def test_on_a_read_only_disk_songs_are_identified_and_published(harness):
    copy_released_store(harness.storage_directory)
    harness.start_services()
    harness.start_daemon(*build_read_only_wrapper(harness.storage_directory))
    assert "songs wait in memory" in harness.wait_for_state("listening")["storage_problem"]
    harness.play_audio(record_first_song())
    (song,) = wait_until(lambda: harness.list_payloads("song"))
    assert song["theme"]["name"] == "theme 0"
    assert song["position"]["x"] == pytest.approx(4, abs=0.2)


@requires_namespaces
@pytest.mark.parametrize("journal_suffixes", [[], ["-wal"], ["-wal", "-shm"]])
def test_a_store_on_read_only_media_is_read_with_its_journal(tmp_path, journal_suffixes):
    source = copy_released_store(tmp_path / "source")
    with EventStore(source, writing=True) as store:
        store.put_records([Record.from_dict("song", make_event(0, (4, 2)))])
        directory = shutil.copytree(source, tmp_path / "card")
    for suffix in {"-wal", "-shm"} - set(journal_suffixes):
        (directory / f"songs.sqlite{suffix}").unlink()
    command = [BIN_DIRECTORY / "station", "export", directory, "--out", tmp_path / "songs.csv"]
    run_process(*build_read_only_wrapper(directory), *command, check=True)
    assert len(read_csv(tmp_path / "songs.csv")) == (4 if journal_suffixes else 3)
