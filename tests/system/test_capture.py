"""The capture protocol, with a player as the capture process."""

import time
from contextlib import closing

import numpy as np
import pytest

from station.audio.capture import AudioCapture, BufferOverrunError, CaptureStoppedError
from station.audio.capture_protocol import MAX_BACKLOG_S
from station.core.constants import SAMPLE_RATE_HZ
from station_tools.synthesis.player import build_player_command
from support.scenes import write_audio

SPEED = 40
INDEX_SCALE = 2**24  # each sample holds its own index over this


def start_capture(directory, duration_s):
    """Return a capture that has read its first block."""
    ramp = np.arange(duration_s * SAMPLE_RATE_HZ, dtype=np.float32) / INDEX_SCALE
    path = write_audio(directory / "ramp.wav", np.stack([ramp, -ramp]), subtype="FLOAT")
    capture = AudioCapture(build_player_command(path, SPEED, 1), 2)
    while not capture.read_index:
        capture.read_block(1)
    return capture


def assert_next_block_is_at_the_read_index(capture):
    start = capture.read_index
    block = capture.read_block(1, SAMPLE_RATE_HZ // 2)
    expected = np.arange(start, capture.read_index)
    np.testing.assert_array_equal(block * INDEX_SCALE, [expected, -expected])


def test_audio_that_was_queued_is_delivered_whole_after_the_device_has_ended(tmp_path):
    with closing(start_capture(tmp_path, 8)) as capture:
        time.sleep(2 * 8 / SPEED)
        with pytest.raises(CaptureStoppedError):
            while True:
                assert_next_block_is_at_the_read_index(capture)
        assert capture.read_index == 8 * SAMPLE_RATE_HZ


def test_the_read_index_stays_true_across_an_overrun(tmp_path):
    with closing(start_capture(tmp_path, 90)) as capture:
        with pytest.raises(BufferOverrunError):
            while True:
                time.sleep(2 * MAX_BACKLOG_S / SPEED)
                capture.read_block(1)
        assert capture.skip_backlog() > MAX_BACKLOG_S
        assert_next_block_is_at_the_read_index(capture)
