"""The ring buffer's addressing by absolute sample index."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from station.dsp.ring_buffer import RingBuffer


def create_ramp(start, stop):
    return np.outer([1, -1], np.arange(start, stop))


@given(st.integers(1, 50), st.lists(st.integers(0, 120), max_size=12))
def test_the_buffer_holds_the_latest_samples(capacity, block_sizes):
    ring_buffer = RingBuffer(2, capacity)
    sample_count = 0
    for block_size in block_sizes:
        ring_buffer.write(create_ramp(sample_count, sample_count + block_size))
        sample_count += block_size
        expected = create_ramp(0, sample_count)[:, -capacity:]
        assert ring_buffer.read(ring_buffer.start, ring_buffer.end).tolist() == expected.tolist()


def test_a_read_copies_only_across_the_wraparound():
    ring_buffer = RingBuffer(2, 10)
    ring_buffer.write(create_ramp(0, 15))
    assert np.shares_memory(ring_buffer.read(6, 9), ring_buffer.read(5, 10))
    np.testing.assert_array_equal(ring_buffer.read(8, 12), create_ramp(8, 12))


@pytest.mark.parametrize(("start", "stop"), [(4, 8), (10, 16), (9, 8)])
def test_a_read_outside_the_buffered_range_is_rejected(start, stop):
    ring_buffer = RingBuffer(2, 10)
    ring_buffer.write(create_ramp(0, 15))
    with pytest.raises(IndexError, match=f"samples {start} to {stop} are outside the buffered range 5 to 15"):
        ring_buffer.read(start, stop)
