"""Live audio capture: start the capture process, and request blocks from it."""

import json
import select
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import soxr

from station.audio.capture_protocol import BLOCK_HEADER, REQUEST, STALL_TIMEOUT_S
from station.config.schema import Config
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ

DEVICE_OPEN_TIMEOUT_S = 10.0
CLOCK_WINDOW_BLOCKS = 20
PIPE_BYTES = 2**20  # Linux's default limit; a block that fits takes one context switch
STREAM_STOPPED_MESSAGE = "stopped sending sound; check its cable and power"  # published and stored


class CaptureStoppedError(Exception):
    """The device delivers no more audio. The message is published in the status and stored with the run."""


class BufferOverrunError(Exception):
    """The unread audio exceeded MAX_BACKLOG_S, and the capture process has discarded it."""


class AudioCapture:
    """One run of the capture process, resampled to the pipeline's sample rate."""

    def __init__(self, command: Sequence[str], microphone_count: int) -> None:
        self.channel_count = microphone_count
        self.dropout_count = 0
        self.read_index = 0  # of the next sample that `read_block` returns
        self.backlog_s = 0.0  # the duration of the unread audio, as of the last block
        self._skipped_s = 0.0  # by an overrun that `skip_backlog` has not yet acknowledged
        self._channel_indices: list[int] = []  # empty until the device is open
        self._device_channel_count = 0
        self._device_rate_hz = SAMPLE_RATE_HZ
        self._resampler: soxr.ResampleStream | None = None
        self._total_frame_count = 0
        self._is_request_pending = False
        self._stall_deadline_s = time.monotonic() + DEVICE_OPEN_TIMEOUT_S
        # The monotonic time of sample 0, as each recent block implies it.
        self._start_time_estimates_s: deque[float] = deque(maxlen=CLOCK_WINDOW_BLOCKS)
        # ALSA writes a warning to standard error for every device that it probes.
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pipesize=PIPE_BYTES,
        )
        assert self._process.stdin and self._process.stdout
        self._requests = self._process.stdin
        self._responses = self._process.stdout

    def read_block(self, timeout_s: float, sample_count: int = 1) -> FloatArray:
        """Request `sample_count` samples, and return the next block, whose length may differ from that.

        Returns:
            Shape (microphones, samples). After a timeout it is empty, and the request stays pending.

        Raises:
            BufferOverrunError: Audio was discarded. Call `skip_backlog` to continue.
            CaptureStoppedError: All audio is read, and the capture process has exited or stalled.
        """
        if self._channel_indices and not self._is_request_pending:
            self._send_request(sample_count)
        if not select.select([self._responses], [], [], timeout_s)[0]:
            if time.monotonic() > self._stall_deadline_s:
                raise CaptureStoppedError(STREAM_STOPPED_MESSAGE)
        elif self._channel_indices:
            return self._receive_block()
        else:
            self._receive_stream_header()
        return np.empty((self.channel_count, 0), np.float32)

    def skip_backlog(self) -> float:
        """Advance past the audio that an overrun has discarded, and return its duration in seconds."""
        skipped_s = self._skipped_s
        self._skipped_s = 0.0
        self.read_index += round(skipped_s * SAMPLE_RATE_HZ)
        return skipped_s

    def convert_to_uptime(self, sample_index: int) -> float:
        """Return the time at which a sample was captured, in seconds on CLOCK_BOOTTIME."""
        # The device's clock drifts, so only recent blocks count. The minimum has the lowest latency.
        boottime_offset_s = time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic()
        return boottime_offset_s + min(self._start_time_estimates_s) + sample_index / SAMPLE_RATE_HZ

    def close(self) -> None:
        """Kill the capture process, without waiting for it to exit."""
        self._process.kill()
        self._responses.close()
        with suppress(BrokenPipeError):
            self._requests.close()
        # A process that is blocked in a driver exits only when the driver call returns.
        threading.Thread(target=self._process.wait, daemon=True).start()

    def _receive_stream_header(self) -> None:
        header = json.loads(self._responses.readline() or "{}")
        if "picks" not in header:
            raise CaptureStoppedError(header.get("error", STREAM_STOPPED_MESSAGE))
        self._channel_indices = header["picks"]
        self._device_channel_count = header["channels"]
        self._device_rate_hz = header["rate"]
        if self._device_rate_hz != SAMPLE_RATE_HZ:
            self._resampler = soxr.ResampleStream(self._device_rate_hz, SAMPLE_RATE_HZ, len(header["picks"]))

    def _send_request(self, sample_count: int) -> None:
        frame_count = -(-sample_count * self._device_rate_hz // SAMPLE_RATE_HZ)
        with suppress(BrokenPipeError):  # the next read finds that the process has exited
            self._requests.write(REQUEST.pack(frame_count))
            self._requests.flush()
        self._is_request_pending = True
        self._stall_deadline_s = time.monotonic() + sample_count / SAMPLE_RATE_HZ + STALL_TIMEOUT_S

    def _receive_block(self) -> FloatArray:
        self._is_request_pending = False
        header = BLOCK_HEADER.unpack(self._read_bytes(BLOCK_HEADER.size))
        end_time_s, frame_count, queued_frame_count, skipped_frame_count, has_dropout = header
        payload = self._read_bytes(frame_count * self._device_channel_count * np.float32().itemsize)
        self._total_frame_count += skipped_frame_count + frame_count
        self.backlog_s = queued_frame_count / self._device_rate_hz
        if has_dropout:
            self.dropout_count += 1
            self._start_time_estimates_s.clear()
        self._start_time_estimates_s.append(end_time_s - self._total_frame_count / self._device_rate_hz)
        if skipped_frame_count:
            self._skipped_s = (skipped_frame_count + frame_count) / self._device_rate_hz
            raise BufferOverrunError

        frames = np.frombuffer(payload, np.float32).reshape(frame_count, self._device_channel_count)
        block: FloatArray = frames.T[self._channel_indices]
        if self._resampler:
            block = self._resampler.resample_chunk(np.ascontiguousarray(block.T)).T
        self.read_index += block.shape[1]
        return block

    def _read_bytes(self, byte_count: int) -> bytes:
        content = self._responses.read(byte_count)
        if len(content) < byte_count:
            raise CaptureStoppedError(STREAM_STOPPED_MESSAGE)
        return content


def build_capture_command(config: Config) -> list[str]:
    """Return the command line of the capture process for the configured device and channels."""
    arguments = [config.audio.device, config.capture_channel_count, *config.capture_channels]
    return [sys.executable, "-P", "-m", "station.audio.capture_process", *map(str, arguments)]
