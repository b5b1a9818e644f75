"""The origin of an audio stream: a recording on disk, an array in memory, or a capture run."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

import numpy as np
import soxr
from numpy.typing import ArrayLike

from station.audio.channels import select_channels
from station.audio.files import BLOCK_FRAMES
from station.audio.recording import Recording
from station.audio.samples import normalize_samples
from station.config.schema import Config
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.core.errors import InputError
from station.core.events import Clock
from station.core.text import make_printable

PASSBAND_FRACTION = 0.45  # of a recording's sample rate
MIN_BAND_RATIO = 1.2  # of the highest to the lowest frequency of a usable band


@dataclass(frozen=True, kw_only=True)
class InMemoryRecording:
    """Samples that a Python caller has passed. It is read like a `Recording`."""

    samples: FloatArray  # shape (frames, channels), with full scale at 1
    channel_indices: tuple[int, ...]  # of each microphone
    sample_rate_hz: int

    @classmethod
    def from_samples(cls, samples: ArrayLike, sample_rate_hz: int, config: Config) -> Self:
        """Validate `samples`, of shape (frames, channels), and select the microphones' channels."""
        normalized = normalize_samples(samples, sample_rate_hz)
        try:
            channel_indices = select_channels(
                normalized.shape[1], config.audio.channels, len(config.array.microphones)
            )
        except ValueError as error:
            raise InputError(f"samples: {error}") from None
        return cls(
            samples=normalized, channel_indices=tuple(channel_indices), sample_rate_hz=int(sample_rate_hz)
        )

    @property
    def channel_count(self) -> int:
        """The number of selected channels."""
        return len(self.channel_indices)

    @property
    def duration_s(self) -> float:
        """The length in seconds."""
        return len(self.samples) / self.sample_rate_hz

    def compute_fingerprint(self) -> str:
        """Return an id that depends only on the samples and their rate."""
        digest = hashlib.sha256(str(self.sample_rate_hz).encode())
        for offset in range(0, len(self.samples), BLOCK_FRAMES):
            digest.update(self._copy_frames(offset, offset + BLOCK_FRAMES).data)
        return digest.hexdigest()[:16]

    def read_blocks(self, start_s: float = 0, end_s: float = np.inf) -> Iterator[FloatArray]:
        """Yield blocks of shape (microphones, samples) at the pipeline's sample rate."""
        start = round(start_s * self.sample_rate_hz)
        stop = round(min(end_s * self.sample_rate_hz, len(self.samples)))
        resampler = soxr.ResampleStream(self.sample_rate_hz, SAMPLE_RATE_HZ, len(self.channel_indices))
        for offset in range(start, stop, BLOCK_FRAMES):
            block = self._copy_frames(offset, min(stop, offset + BLOCK_FRAMES))
            if self.sample_rate_hz != SAMPLE_RATE_HZ:
                block = resampler.resample_chunk(block, last=offset + BLOCK_FRAMES >= stop)
            yield block.T

    def _copy_frames(self, start: int, stop: int) -> FloatArray:
        return self.samples[start:stop].take(self.channel_indices, axis=1)


AnyRecording = Recording | InMemoryRecording


@dataclass(frozen=True, kw_only=True)
class AudioSource:
    """What the events of one uninterrupted stream need to know about it."""

    id: str
    channel_count: int
    get_time: Callable[[float], datetime | None] = lambda _offset_s: None
    get_clock: Callable[[int], Clock | None] = lambda _sample_index: None
    max_frequency_hz: float = SAMPLE_RATE_HZ / 2
    recording_path: str | None = None

    @classmethod
    def from_recording(cls, recording: AnyRecording, config: Config, start: datetime | None) -> Self:
        """Return the source of a recording that began at `start`, an aware timestamp."""
        path = make_printable(recording.path) if isinstance(recording, Recording) else None
        max_frequency_hz = min(SAMPLE_RATE_HZ / 2, PASSBAND_FRACTION * recording.sample_rate_hz)
        low_hz, high_hz = config.detect.band_hz
        if max_frequency_hz < MIN_BAND_RATIO * low_hz < high_hz:
            raise InputError(
                f"{path or 'samples'}: holds nothing above {max_frequency_hz:.0f} Hz; lower detect.band_hz"
            )
        utc_start = start and start.astimezone(UTC)  # local arithmetic would skip an hour at a DST change
        return cls(
            id=recording.compute_fingerprint(),
            channel_count=recording.channel_count,
            get_time=lambda offset_s: utc_start and utc_start + timedelta(seconds=offset_s),
            max_frequency_hz=max_frequency_hz,
            recording_path=path,
        )
