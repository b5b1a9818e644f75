"""Read the microphones' levels for the doctor, from a running daemon or else from the recorder."""

import socket
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress

import msgspec
import numpy as np

from station.audio.capture import AudioCapture, CaptureStoppedError, build_capture_command
from station.audio.channel_health import compute_levels_dbfs, find_channel_faults
from station.config.schema import Config
from station.core.constants import SAMPLE_RATE_HZ
from station.core.errors import InputError
from station.daemon.notifications import get_doctor_address
from station.daemon.status import LevelReport
from station.mqtt.payloads import Status

FIRST_REPORT_TIMEOUT_S = 2.0  # after this, no daemon is assumed to be running
NEXT_REPORT_TIMEOUT_S = 10.0
MAX_DATAGRAM_BYTES = 65_536
READ_TIMEOUT_S = 0.5
REPORT_INTERVAL_SAMPLES = SAMPLE_RATE_HZ // 4
FAULT_WINDOW_SAMPLES = 2 * SAMPLE_RATE_HZ


def read_levels(config: Config, duration_s: float) -> Generator[LevelReport, None, None]:
    """Yield the reports of consecutive intervals, from the daemon if it holds the recorder."""
    with suppress(TimeoutError):
        yield from _receive_reports(config, duration_s)
        return
    yield from _capture_reports(config, duration_s)


def _receive_reports(config: Config, duration_s: float) -> Iterator[LevelReport]:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        try:
            receiver.bind(get_doctor_address(config.storage.directory))
        except OSError:
            raise InputError("another station doctor is running; wait for it to end") from None
        receiver.settimeout(FIRST_REPORT_TIMEOUT_S)
        deadline = time.monotonic() + duration_s
        while True:
            try:
                report = msgspec.json.decode(receiver.recv(MAX_DATAGRAM_BYTES), type=LevelReport)
            except msgspec.DecodeError:
                raise InputError("the running daemon is of another release; restart it") from None
            yield report
            if time.monotonic() > deadline:
                return
            receiver.settimeout(NEXT_REPORT_TIMEOUT_S)


def _capture_reports(config: Config, duration_s: float) -> Iterator[LevelReport]:
    microphone_count = config.capture_channel_count
    window = np.zeros((microphone_count, 0), np.float32)
    reported_index = 0
    with closing(AudioCapture(build_capture_command(config), microphone_count)) as capture:
        try:
            while capture.read_index < duration_s * SAMPLE_RATE_HZ:
                block = capture.read_block(READ_TIMEOUT_S, REPORT_INTERVAL_SAMPLES)
                window = np.concatenate([window, block], axis=1)[:, -FAULT_WINDOW_SAMPLES:]
                new_sample_count = capture.read_index - reported_index
                if new_sample_count >= REPORT_INTERVAL_SAMPLES:
                    reported_index = capture.read_index
                    yield LevelReport(
                        status=Status(state="listening"),
                        levels_dbfs=compute_levels_dbfs(window[:, -new_sample_count:]),
                        channel_faults=find_channel_faults(window),
                    )
        except CaptureStoppedError as error:
            yield LevelReport(status=Status(state="no_recorder", problem=f"{config.audio.device!r} {error}"))
