"""Sample random minutes of live audio and of recordings, in which missed songs can be counted."""

import itertools
import math
import random
from dataclasses import dataclass

import numpy as np
import soxr

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ, SECONDS_PER_DAY
from station.storage.clip_store import (
    CLIP_SAMPLE_RATE_HZ,
    MINUTE_S,
    SAMPLING_KEY_LIMIT,
    compute_sampling_key,
    format_minute_id,
)

MIN_MINUTES_PER_DAY = 1e-6  # avoids a division by zero
MIN_SAMPLED_DAYS = 5  # recordings give at least as many minutes as this many days of live audio


@dataclass(frozen=True, kw_only=True)
class SampledMinute:
    """One minute of the first microphone."""

    start_s: float  # within the capture run
    waveform: FloatArray  # at CLIP_SAMPLE_RATE_HZ


class RandomAudioSampler:
    """The gaps between minutes are exponentially distributed, and so independent of the songs."""

    def __init__(self, minutes_per_day: float) -> None:
        self._mean_gap_s = SECONDS_PER_DAY / max(minutes_per_day, MIN_MINUTES_PER_DAY) - MINUTE_S
        self._sample_count = 0
        self._schedule_minute()

    def process_block(self, block: FloatArray) -> SampledMinute | None:
        """Return the minute that ends within `block`, of shape (channels, samples), if any does."""
        block_start = self._sample_count
        self._sample_count += block.shape[1]
        if self._sample_count > self._start_sample:
            resampled = self._resampler.resample_chunk(block[0, max(0, self._start_sample - block_start) :])
            resampled = resampled[: len(self._waveform) - self._filled_count]
            self._waveform[self._filled_count : self._filled_count + len(resampled)] = resampled
            self._filled_count += len(resampled)
        if self._filled_count < len(self._waveform):
            return None
        minute = SampledMinute(start_s=self._start_sample / SAMPLE_RATE_HZ, waveform=self._waveform)
        self._schedule_minute()
        return minute

    def _schedule_minute(self) -> None:
        gap_s = self._mean_gap_s * random.expovariate(1)  # importing numpy.random would take 2 MB
        self._start_sample = self._sample_count + int(gap_s * SAMPLE_RATE_HZ)
        self._waveform = np.empty(MINUTE_S * CLIP_SAMPLE_RATE_HZ, np.float32)
        self._filled_count = 0
        self._resampler = soxr.ResampleStream(SAMPLE_RATE_HZ, CLIP_SAMPLE_RATE_HZ, 1)


def compute_sampled_fraction(minutes_per_day: float, total_duration_s: float) -> float:
    """Return the probability with which to sample each minute of a store's recordings.

    A duty cycle records few hours in a season, which at the daemon's rate would give no usable sample.
    """
    day_count = max(MIN_SAMPLED_DAYS, total_duration_s / SECONDS_PER_DAY)
    return min(1.0, day_count * minutes_per_day * MINUTE_S / max(total_duration_s, 1))


def select_minutes(source: str, duration_s: float, sampled_fraction: float) -> list[tuple[float, float]]:
    """Return the start and end of a recording's random minutes, in seconds.

    The recording is divided into equal windows of at most MINUTE_S. Each is selected by its sampling key, so
    every second has the same probability, whatever the length of its file.
    """
    window_count = max(1, math.ceil(duration_s / MINUTE_S))
    edges_s = [round(duration_s * index / window_count, 3) for index in range(window_count + 1)]
    return [
        (start_s, end_s)
        for start_s, end_s in itertools.pairwise(edges_s)
        if start_s < end_s and is_sampled(format_minute_id(source, start_s), sampled_fraction)
    ]


def is_sampled(minute_id: str, sampled_fraction: float) -> bool:
    """Return whether a recording's window is in the sample of `sampled_fraction`, and of any larger one."""
    return compute_sampling_key(minute_id) < sampled_fraction * SAMPLING_KEY_LIMIT
