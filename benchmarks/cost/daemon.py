"""`station run` in real time, from a virtual six-channel recorder to a broker on loopback.

cpu_s_per_hour  of the daemon and its capture process, with 50 themes enrolled and learning on
cpu_vs_birdnet  that, relative to BirdNET's inference on one channel
peak_mb         their proportional set size; `peak_rss_mb` counts shared pages in full
max_delay_s     from the end of a rendered song to its arrival at a subscriber
song_kb         the payloads of `song` and `latest`; `status_kb` is those of `status` and `run`
"""

import math
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
import psutil

import station
from benchmarks.common.options import Options
from benchmarks.common.scoring import TrueSong, compute_mean, match_songs, score_errors
from benchmarks.cost.workloads import Workload, create_library, load_workload
from benchmarks.measure import print_result
from benchmarks.peers.birdnet import BirdNetDetector
from benchmarks.rendering.signals import write_audio
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from support.harness import CHANNEL_MAP, DaemonHarness

WORKLOADS = ("silence", "open", "woodland", "real chorus")
DURATION_S = 120
LEAD_IN_S = 12  # of background, which is not measured, while the daemon starts
BACKGROUND_S = 4  # at the start of a scene
PUBLICATION_TIMEOUT_S = 2  # a song that ends this near to the end of the audio is not scored
MEMORY_INTERVAL_S = 1


@contextmanager
def start_services() -> Iterator[Any]:
    """Yield a harness with a recorder and a broker."""
    with TemporaryDirectory() as directory, DaemonHarness(Path(directory)) as harness:
        harness.start_recorder()
        harness.start_broker()
        yield harness


def start_playback(harness: Any, audio: FloatArray) -> float:
    """Play four channels into inputs 3 to 6, and return the Unix time of their start.

    The player's latency is short, because it counts towards the measured delay.
    """
    path = write_audio(harness.directory / "six.wav", np.pad(audio, ((0, 0), (2, 0))))
    harness.start_process("paplay", "-d", "vmic", f"--channel-map={CHANNEL_MAP}", "--latency-msec=50", path)
    return time.time()


def measure_load(process: subprocess.Popen[bytes], start_time: float, duration_s: float) -> dict[str, float]:
    """Return the processor time and peak memory of a process and its children, from `start_time`."""
    time.sleep(max(0, start_time - time.time()))
    parent = psutil.Process(process.pid)
    members = [parent, *parent.children(recursive=True)]

    def get_cpu_s() -> float:
        return sum(sum(member.cpu_times()[:4]) for member in members)

    measured_from = time.time()
    start_cpu_s = get_cpu_s()
    samples = []
    while time.time() < start_time + duration_s - MEMORY_INTERVAL_S:
        time.sleep(MEMORY_INTERVAL_S)
        samples.append([member.memory_full_info() for member in members])
    return {
        "cpu_s_per_hour": 3600 * (get_cpu_s() - start_cpu_s) / (time.time() - measured_from),
        "peak_mb": max(sum(memory.pss for memory in sample) for sample in samples) / 1e6,
        "peak_rss_mb": max(sum(memory.rss for memory in sample) for sample in samples) / 1e6,
    }


def score_messages(
    songs: list[TrueSong], messages: list[tuple[float, bytes]], start_time: float
) -> dict[str, float]:
    """Return the accuracy and the delays of song messages, each given with its Unix time of arrival."""
    events = {}
    arrivals_s = {}
    for arrival_time, payload in reversed(messages):  # so that a song's first message is retained
        event = msgspec.json.decode(payload, type=station.SongEvent)
        start_s = event.time.timestamp() - start_time if event.time else math.inf
        events[event.id] = replace(event, start_s=start_s, end_s=start_s + event.end_s - event.start_s)
        arrivals_s[event.id] = arrival_time - start_time
    outcomes = match_songs(songs, list(events.values()))
    delays_s = [arrivals_s[outcome.event.id] - outcome.song.end_s for outcome in outcomes if outcome.event]
    return {
        "recall": len(delays_s) / len(songs),
        **score_errors([outcome.error_m for outcome in outcomes], 1),
        "median_delay_s": float(np.median(delays_s or [math.inf])),
        "max_delay_s": max(delays_s, default=math.inf),
    }


def measure_payloads_kb(harness: Any, *subtopics: str) -> float:
    """Return the summed mean size of the payloads of `subtopics`."""
    return sum(
        compute_mean(len(msgspec.json.encode(payload)) / 1000 for payload in harness.list_payloads(subtopic))
        for subtopic in subtopics
    )


def measure_workload(workload: Workload, duration_s: float, options: Options) -> dict[str, float]:
    """Play a workload to a new daemon, and return its figures."""
    lead_in = workload.audio[: BACKGROUND_S * SAMPLE_RATE_HZ] if workload.songs else workload.audio
    audio = np.r_[np.resize(lead_in, (LEAD_IN_S * SAMPLE_RATE_HZ, 4)), workload.repeat_audio(duration_s)]
    messages: list[tuple[float, bytes]] = []
    with start_services() as harness:
        create_library(harness.storage_directory / "library", options)
        harness.start_subscriber().message_callback_add(
            "chingolo/rig/song",
            lambda _client, _data, message: messages.append((time.time(), message.payload)),
        )
        start_time = start_playback(harness, audio) + LEAD_IN_S
        daemon = harness.start_daemon(array=workload.array)
        harness.wait_for_state("listening")
        figures = measure_load(daemon, start_time, duration_s)
        figures["song_kb"] = compute_mean(len(payload) / 1000 for _, payload in messages)
        figures["song_kb"] += measure_payloads_kb(harness, "latest")
        figures["status_kb"] = measure_payloads_kb(harness, "status", "run")
    figures["songs_per_hour"] = round(
        sum(arrival > start_time for arrival, _ in messages) * 3600 / duration_s
    )
    songs = [
        song for song in workload.songs if song.end_s < duration_s - MEMORY_INTERVAL_S - PUBLICATION_TIMEOUT_S
    ]
    return figures | (score_messages(songs, messages, start_time) if songs else {})


def measure_bare_stream(workload: Workload, duration_s: float) -> dict[str, float]:
    """Return the cost of only receiving the same recorder's audio in Python."""
    with start_services() as harness:
        start_time = start_playback(harness, workload.repeat_audio(BACKGROUND_S + duration_s)) + BACKGROUND_S
        process = harness.start_process(sys.executable, "-P", Path(__file__).with_name("bare_stream.py"))
        return measure_load(process, start_time, duration_s)


def measure_transitions(options: Options) -> dict[str, float]:
    """Return the wall times of start-up, of recovery after the recorder is reconnected, and of shutdown."""
    with TemporaryDirectory() as directory, DaemonHarness(Path(directory)) as harness:
        create_library(harness.storage_directory / "library", options)
        recorder = harness.start_recorder()
        harness.start_broker()
        harness.start_subscriber()

        start_time = time.monotonic()
        daemon = harness.start_daemon()
        harness.wait_for_state("listening")
        startup_s = time.monotonic() - start_time

        recorder.terminate()
        recorder.wait()
        harness.wait_for_state("no_recorder")
        harness.start_recorder()
        start_time = time.monotonic()
        harness.wait_for_state("listening")
        recovery_s = time.monotonic() - start_time

        start_time = time.monotonic()
        daemon.terminate()
        daemon.wait()
        return {"startup_s": startup_s, "recovery_s": recovery_s, "shutdown_s": time.monotonic() - start_time}


def run_benchmark(options: Options) -> None:
    """Print the cost of each workload and of a bare stream. BirdNET is timed after each."""
    duration_s = options.select_size(DURATION_S, 20)
    workloads = {name: load_workload(name, options) for name in WORKLOADS}

    def print_cost(name: str, figures: dict[str, float]) -> None:
        birdnet_cpu_s_per_hour = BirdNetDetector().measure_cpu_s_per_hour()
        ratio = figures["cpu_s_per_hour"] / birdnet_cpu_s_per_hour
        print_result(name, **figures, birdnet_cpu_s_per_hour=birdnet_cpu_s_per_hour, cpu_vs_birdnet=ratio)

    print_cost("a bare stream", measure_bare_stream(workloads["silence"], duration_s / 2))
    for name, workload in workloads.items():
        print_cost(name, measure_workload(workload, duration_s, options))
    print_result("transitions", **measure_transitions(options))
