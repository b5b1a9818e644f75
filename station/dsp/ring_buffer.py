"""A multichannel ring buffer, addressed by absolute sample index."""

import numpy as np

from station.core.arrays import FloatArray


class RingBuffer:
    """The last `capacity` samples of a stream, as float32. It holds the indices `start` to `end`."""

    def __init__(self, channel_count: int, capacity: int) -> None:
        self._samples = np.zeros((channel_count, capacity), np.float32)
        self.capacity = capacity
        self.end = 0  # total number of samples written

    @property
    def start(self) -> int:
        """The index of the oldest buffered sample."""
        return max(0, self.end - self.capacity)

    def write(self, block: FloatArray) -> None:
        """Append a block of shape (channels, samples), overwriting the oldest samples."""
        tail = block[:, -self.capacity :]
        self.end += block.shape[1]
        for buffer_slice, block_slice in self._split_at_wraparound(self.end - tail.shape[1], self.end):
            self._samples[:, buffer_slice] = tail[:, block_slice]

    def read(self, start: int, stop: int) -> FloatArray:
        """Return the samples `start` to `stop`, as a view if possible: it is valid until the next `write`.

        Raises IndexError unless all are buffered.
        """
        if not self.start <= start <= stop <= self.end:
            raise IndexError(
                f"samples {start} to {stop} are outside the buffered range {self.start} to {self.end}"
            )
        parts = [self._samples[:, buffer_slice] for buffer_slice, _ in self._split_at_wraparound(start, stop)]
        return np.concatenate(parts, axis=1) if parts[1].size else parts[0]

    def _split_at_wraparound(self, start: int, stop: int) -> list[tuple[slice, slice]]:
        """Return (buffer slice, block slice) for the samples before and after the wraparound."""
        offset = start % self.capacity
        sample_count = stop - start
        head_count = min(sample_count, self.capacity - offset)
        return [
            (slice(offset, offset + head_count), slice(head_count)),
            (slice(sample_count - head_count), slice(head_count, sample_count)),
        ]
