"""The protocol between the daemon and a capture process, and the process's side of it. It imports no numpy.

The process first writes a line of JSON: either `error`, or `channels` (per frame), `picks` (the channel index
of each microphone) and `rate` (in Hz). It then answers each REQUEST on its standard input with a BLOCK_HEADER
and interleaved float32 frames.

A wake-up costs more than the DSP of a short block. So the daemon requests as much audio as it can wait for,
and both processes sleep while that accumulates in the device's buffer.
"""

import json
import os
import select
import signal
import struct
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn, Protocol

REQUEST = struct.Struct("<I")  # the number of frames to wait for
# The monotonic time at the block's end, its frame count, the frames that are queued after it, the frames that
# were skipped before it, and whether the device lost audio before it.
BLOCK_HEADER = struct.Struct("<dIIQ?")
BYTES_PER_SAMPLE = 4
PERIOD_FRAMES = 2048  # by which the device's buffer fills
MAX_BUFFER_FILL = 0.6  # of the device's buffer; the rest is the margin against a dropout
MAX_BACKLOG_S = 9.0  # more queued audio than this is skipped
STALL_TIMEOUT_S = 3


class InputStream(Protocol):
    """The blocking interface of a `sounddevice.RawInputStream`."""

    @property
    def read_available(self) -> int:
        """The number of frames that can be read without blocking."""

    def read(self, frames: int, /) -> tuple[Any, bool]:
        """Return a buffer of that many frames, and whether audio was lost before them."""


class _Block(NamedTuple):  # importing dataclasses would take 2 MB
    samples: Any  # a buffer
    frame_count: int
    end_time_s: float  # monotonic
    has_dropout: bool


class BlockServer:
    """Serves a stream on standard input and output, and queues its audio while the daemon is busy."""

    def __init__(
        self,
        stream: InputStream,
        *,
        channel_count: int,
        sample_rate_hz: int,
        buffer_s: float,
        speed: float = 1,
    ) -> None:
        """`buffer_s` is the capacity of the stream. `speed` is its pace, relative to real time."""
        self._stream = stream
        self._channel_count = channel_count
        self._sample_rate_hz = sample_rate_hz
        self._frames_per_second = sample_rate_hz * speed
        self._max_block_frames = int(MAX_BUFFER_FILL * buffer_s * sample_rate_hz)
        self._blocks: deque[_Block] = deque()
        self._queued_frame_count = 0
        self._skipped_frame_count = 0

    def serve_requests(self, channel_indices: list[int]) -> NoReturn:
        """Run until the stream or the daemon ends."""
        try:
            fields = {"channels": self._channel_count, "picks": channel_indices, "rate": self._sample_rate_hz}
            write_stream_header(fields)
            while True:
                self._queue_blocks_until_request()
                (requested_frame_count,) = REQUEST.unpack(os.read(sys.stdin.fileno(), REQUEST.size))
                if not self._blocks:
                    self._wait_for_frames(min(requested_frame_count, self._max_block_frames))
                self._write_block()
        finally:
            os._exit(1)  # closing a frozen stream would block

    def _queue_blocks_until_request(self) -> None:
        """Never block on the device here, so that the queue is delivered even if the device has failed."""
        timeout_s = self._max_block_frames / self._frames_per_second
        while not select.select([sys.stdin], [], [], timeout_s)[0]:
            with suppress(Exception):  # it is raised again once the queue is empty
                while self._stream.read_available >= PERIOD_FRAMES:
                    self._read_block(0)

    def _wait_for_frames(self, frame_count: int) -> None:
        # PortAudio's own wait wakes at every period, so it is used only for the last.
        sleep_frames = frame_count - self._stream.read_available - PERIOD_FRAMES
        if sleep_frames > 0:
            time.sleep(sleep_frames / self._frames_per_second)
        self._read_block(frame_count)

    def _read_block(self, min_frame_count: int) -> None:
        if self._queued_frame_count > MAX_BACKLOG_S * self._sample_rate_hz:
            self._skipped_frame_count += self._queued_frame_count
            self._queued_frame_count = 0
            self._blocks.clear()
        signal.alarm(STALL_TIMEOUT_S)  # a frozen device blocks forever; the signal terminates the process
        available_frame_count = min(self._stream.read_available, self._max_block_frames)
        samples, has_dropout = self._stream.read(max(min_frame_count, available_frame_count))
        signal.alarm(0)
        frame_count = len(samples) // (BYTES_PER_SAMPLE * self._channel_count)
        self._queued_frame_count += frame_count
        self._blocks.append(
            _Block(
                samples=samples, frame_count=frame_count, end_time_s=time.monotonic(), has_dropout=has_dropout
            )
        )

    def _write_block(self) -> None:
        block = self._blocks.popleft()
        self._queued_frame_count -= block.frame_count
        header = BLOCK_HEADER.pack(
            block.end_time_s,
            block.frame_count,
            self._queued_frame_count,
            self._skipped_frame_count,
            block.has_dropout,
        )
        self._skipped_frame_count = 0
        # One call, so that the daemon wakes once. A blocking write to a pipe is complete when it returns.
        os.writev(sys.stdout.fileno(), [header, block.samples])


def write_stream_header(fields: dict[str, Any]) -> None:
    """Write the line of JSON that starts the protocol."""
    print(json.dumps(fields), flush=True)
