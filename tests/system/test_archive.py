"""`station-tools archive`, on a local Dask cluster and on a separate scheduler."""

import json
from operator import itemgetter

import numpy as np
from pyarrow import parquet

import station
from station.config.schema import Config
from station.core.constants import SAMPLE_RATE_HZ
from station.results.dataset import EventDataset
from station_tools.reporting.sample_key import SampleKey
from station_tools.reporting.sampling import draw_sample
from station_tools.reporting.scoring import score_sample
from support.commands import (
    BIN_DIRECTORY,
    run_command,
    run_expecting_error,
    run_station,
    run_tools,
    wait_until,
)
from support.events import read_stored
from support.harness import find_free_port, is_listening
from support.scenes import record_three_birds, write_audio

LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def read_archived_events(directory):
    return sorted(map(json.loads, parquet.read_table(directory)["event"].to_pylist()), key=itemgetter("id"))


def test_the_archive_equals_a_serial_run_lists_unreadable_files_and_resumes(tmp_path, config, library):
    input_directory = tmp_path / "cards"
    output_directory = tmp_path / "results"
    recording_paths = [
        write_audio(input_directory / f"{year}/a.wav", gain * record_three_birds())
        for year, gain in ((2025, 1), (2026, 2))
    ]
    unreadable_path = input_directory / "2026/broken.wav"
    unreadable_path.write_text("not audio")
    options = ["--config", config, "--library", library]
    command = ["station-tools", "archive", input_directory, "--out", output_directory, *options]

    process = run_command(*command, "--workers", 2)
    assert (process.returncode, process.stderr.count("\n")) == (1, 1), process.stderr
    results = [json.loads(line) for line in process.stdout.splitlines()]
    assert [result["songs"] for result in results] == [None, 3, 3]
    assert "broken.wav: not a sound file" in results[0]["problem"]
    serial_events = [event for path in recording_paths for event in run_station("analyze", path, *options)]
    serial_events.sort(key=itemgetter("id"))
    assert read_archived_events(output_directory) == serial_events

    complete_path, truncated_path = output_directory.glob("*.parquet")
    truncated_path.write_bytes(truncated_path.read_bytes()[:100])
    unreadable_path.unlink()
    modification_time_ns = complete_path.stat().st_mtime_ns
    assert run_command(*command).returncode == 0
    assert read_archived_events(output_directory) == serial_events
    assert complete_path.stat().st_mtime_ns == modification_time_ns
    individuals = run_station("census", output_directory)
    assert [individual["themes"] for individual in individuals] == [["theme 0"], ["theme 1"], []]

    run_station("library", "rename", "theme 0", "fence", "--library", library)
    assert "name a new --out" in run_expecting_error(*command)


def test_the_job_of_a_killed_worker_is_rerun(harness, config):
    for gain in (1, 2, 3):
        write_audio(harness.directory / f"cards/{gain}.wav", np.tile(gain * record_three_birds(), 4))
    port = find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    harness.start_process(BIN_DIRECTORY / "dask", "scheduler", "--port", port, *LOOPBACK_OPTIONS)
    wait_until(lambda: is_listening(port))
    worker_command = [
        BIN_DIRECTORY / "dask",
        "worker",
        address,
        "--nthreads",
        1,
        "--no-nanny",
        *LOOPBACK_OPTIONS,
    ]
    first_worker = harness.start_process(*worker_command)
    options = ["--out", "results", "--config", config, "--scheduler", address]
    archive = harness.start_process(BIN_DIRECTORY / "station-tools", "archive", "cards", *options)
    wait_until(lambda: list(harness.directory.glob("results/.*")), 100)  # a job's temporary file
    first_worker.kill()
    harness.start_process(*worker_command)

    assert archive.wait(200) == 0
    event_ids = [event["id"] for event in read_archived_events(harness.directory / "results")]
    assert len(set(event_ids)) == len(event_ids) == 3 * 4 * 3


def test_a_store_equals_that_of_a_serial_run_and_gives_a_validation_sample(tmp_path, config):
    for index, start_s in enumerate([4.5, 0, 8.5, 0.5]):
        audio = record_three_birds()[:, int(start_s * SAMPLE_RATE_HZ) :][:, : 5 * SAMPLE_RATE_HZ]
        write_audio(tmp_path / f"card/20270104_06{index}000.wav", audio)
    store = tmp_path / "store"
    options = ["--config", config, "--time-zone", "UTC"]
    results = run_tools(
        "archive", tmp_path / "card", "--store", store, "--out", tmp_path / "out", "--workers", 2, *options
    )
    assert [result["songs"] for result in results] == [1, 1, 1, 1]

    list(
        station.analyze_recording(
            tmp_path / "card", station.load_config(config), time_zone="UTC", store=tmp_path / "serial"
        )
    )
    events = read_stored(tmp_path / "serial")
    assert [event["individual"] for event in events] == ["bird-1", "bird-2", "bird-3", "bird-2"]
    assert read_stored(store) == events
    assert read_stored(store, "run") == read_stored(tmp_path / "serial", "run")
    assert read_archived_events(tmp_path / "out") == sorted(events, key=itemgetter("id"))

    dataset = EventDataset(store, Config())
    draw_sample(dataset, tmp_path / "sample", song_count=4, minute_count=1)
    rows = "".join(
        f"{name},{2 if minute_id.startswith(events[1]['source']) else 'none'}\n"
        for name, minute_id in SampleKey.from_directory(tmp_path / "sample").minutes.items()
    )
    (tmp_path / "sample/minutes.csv").write_text(f"file,starts_s\n{rows}")
    recall = score_sample(dataset, tmp_path / "sample")[1]
    assert (rows.count("\n"), recall["right"], recall["of"]) == (4, 1, 1)
