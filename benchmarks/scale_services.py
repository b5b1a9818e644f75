"""The parts of scale.py that run services: the daemon, the collector and Dask's workers."""

import resource
import threading
import time

import numpy as np
import psutil
from measure import Measurement, measure_command, print_result
from scale_inputs import HOUR_S, write_season

import station
from station.daemon.service import Daemon
from station_tools.synthesis.player import build_player_command
from support.commands import BIN_DIRECTORY, wait_until
from support.events import make_event, write_events
from support.harness import DaemonHarness
from support.scenes import generate_song, record_scene, record_three_birds, write_audio, write_config

SONGS_PER_STATION = 500
TIMEOUT_S = 300


def measure_workers(directory, repetition_count=65):
    """Measure the speed-up from a second worker, on eight recordings of 15 minutes."""
    for index in range(8):
        gain = 1 + index / 8  # gives each recording a distinct fingerprint
        write_audio(directory / f"cards/{index}.wav", np.tile(record_three_birds() * gain, repetition_count))
    command_line = ["station-tools", "archive", directory / "cards", "--config", write_config(directory)]
    serial = measure_command(*command_line, "--out", directory / "1", "--workers", 1)
    parallel = measure_command(*command_line, "--out", directory / "2", "--workers", 2)
    speed_up = serial.wall_s / parallel.wall_s
    print_result(
        "archive, 2 hours", one_worker_s=serial.wall_s, two_workers_s=parallel.wall_s, speed_up=speed_up
    )


def measure_broker_clients(run):
    """Measure `collect` and `watch` while many stations publish at once."""
    station_ids = [f"s{index}" for index in range(run.scale(10))]
    for station_id in station_ids:
        events = [
            make_event(index, (1, 1), "a", station=station_id, serial=f"a/{index + 1}")
            for index in range(SONGS_PER_STATION)
        ]
        write_events(run.directory / station_id, events)
    for command, arguments in {"collect": ["store"], "watch": ["--port", 0]}.items():
        measurement = measure_broker_client(run.directory / command, [command, *arguments], station_ids)
        run.record(command, f"{len(station_ids)} stations", measurement)


def measure_broker_client(directory, arguments, station_ids):
    """Publish each station's file, which is beside `directory`, and wait until every song is stored."""
    directory.mkdir()
    song_count = SONGS_PER_STATION * len(station_ids)
    with DaemonHarness(directory) as harness:
        harness.environment["TMPDIR"] = str(directory)  # of the store that `watch` fills
        harness.start_broker(settings="max_queued_messages 0\nlog_type subscribe\n")
        command_line = [BIN_DIRECTORY / "station-tools", *arguments, "--config", harness.write_config()]
        process = psutil.Process(harness.start_process(*command_line).pid)
        wait_until(lambda: "chingolo/" in (directory / "services.log").read_text(), TIMEOUT_S)
        harness.storage_directory = next(directory.glob("*/songs.sqlite")).parent
        start_time = time.monotonic()
        for station_id in station_ids:
            options = f"-h 127.0.0.1 -p {harness.port} -q 1 -l -t chingolo/{station_id}/song"
            harness.start_process("sh", "-c", f"exec mosquitto_pub {options} < ../{station_id}")
        wait_until(
            lambda: harness.query_store("SELECT max(number) FROM records") == [(song_count,)], TIMEOUT_S
        )
        wall_s = time.monotonic() - start_time
        resident_mb = process.memory_info().rss / 1e6
        return Measurement(output_lines=[], wall_s=wall_s, cpu_s=get_cpu_s([process]), peak_mb=resident_mb)


def measure_doctor(run):
    """Measure `station doctor` on a virtual recorder. Its exit status is ignored."""
    song_count = run.scale(10_000)
    with DaemonHarness(run.directory) as harness:
        write_season(harness.storage_directory, song_count)
        harness.start_recorder()
        harness.start_broker()
        harness.write_config()
        start_cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        assert harness.run_doctor()
        cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_cpu_s
        run.record(
            "doctor", f"{song_count} songs", Measurement(output_lines=[], wall_s=0, cpu_s=cpu_s, peak_mb=0)
        )


def get_cpu_s(processes):
    """Return the total user and system time of `processes`."""
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure_day(directory, speed=80, duration_h=24, report_interval_h=4):
    """Measure the daemon's growth over a day with a song every 20 s, played at `speed` times real time."""
    song_interval_s = 20
    songs_per_hour = HOUR_S // song_interval_s
    rng = np.random.default_rng(1)
    songs = [
        (2 + song_interval_s * index, 0.5 * generate_song(index % 6, index), (*rng.uniform(-15, 15, 2), 2))
        for index in range(12)
    ]
    audio_path = write_audio(
        directory / "a.wav", record_scene(songs, len(songs) * song_interval_s), subtype="FLOAT"
    )
    del songs  # it would count towards this process's memory
    config = station.load_config(write_config(directory, storage={"directory": "state", "clips_mb": 100}))
    stop_event = threading.Event()
    process = psutil.Process()
    with Daemon(config, stop_event, build_player_command(audio_path, speed)) as daemon:
        for song_count, _ in enumerate(daemon.capture_songs(), 1):
            if song_count % (report_interval_h * songs_per_hour) == 0:
                print_result(
                    "day",
                    hours=song_count // songs_per_hour,
                    mb=process.memory_info().rss / 1e6,
                    files=process.num_fds(),
                    shed_s=daemon.status.shed_s,
                    **{
                        f"{path.name}_mb": path.stat().st_size / 1e6
                        for path in directory.glob("state/*.sqlite")
                    },
                )
            if song_count == duration_h * songs_per_hour:
                stop_event.set()
