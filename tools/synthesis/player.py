"""A substitute for the capture process that plays a file in a loop, in real time or faster.

Usage: python -m station_tools.synthesis.player FILE.wav SPEED ROUNDS
"""

import os
import signal
import sys
import time

import numpy as np
import soundfile

from station.audio.capture_protocol import BlockServer
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ

UNLIMITED_ROUNDS = 10**9
BUFFER_S = 1.3


def build_player_command(
    path: os.PathLike[str], speed: float = 1, loop_count: int = UNLIMITED_ROUNDS
) -> list[str]:
    """Return the command that plays a file `loop_count` times, at `speed` times real time."""
    module = "station_tools.synthesis.player"
    return [sys.executable, "-P", "-m", module, os.fspath(path), str(speed), str(loop_count)]


class LoopingStream:
    """An `InputStream` whose frames become available as time passes. After the last, it raises EOFError."""

    def __init__(self, audio: FloatArray, speed: float, loop_count: int) -> None:
        self._audio = audio
        self._frames_per_second = speed * SAMPLE_RATE_HZ
        self._total_frame_count = loop_count * len(audio)
        self._read_index = 0
        self._start_time_s = time.monotonic()

    @property
    def read_available(self) -> int:
        """The number of frames that can be read without blocking."""
        played_frame_count = int((time.monotonic() - self._start_time_s) * self._frames_per_second)
        return min(played_frame_count, self._total_frame_count) - self._read_index

    def read(self, frame_count: int, /) -> tuple[bytes, bool]:
        """Wait for `frame_count` frames, or for the rest, and return them. No audio is ever lost."""
        start = self._read_index
        if start == self._total_frame_count:
            raise EOFError
        self._read_index = min(start + frame_count, self._total_frame_count)
        time.sleep(max(0, -self.read_available / self._frames_per_second))
        return self._audio[np.arange(start, self._read_index) % len(self._audio)].tobytes(), False


def _play_file(path: str, speed: float, loop_count: int) -> None:
    audio, _ = soundfile.read(path, dtype="float32", always_2d=True)
    channel_count = audio.shape[1]
    server = BlockServer(
        LoopingStream(audio, speed, loop_count),
        channel_count=channel_count,
        sample_rate_hz=SAMPLE_RATE_HZ,
        buffer_s=BUFFER_S,
        speed=speed,
    )
    server.serve_requests(list(range(channel_count)))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _play_file(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))
