"""Reuse the detector's non-overlapping frames as the even frames of an STFT with 50% overlap."""

from collections import deque

import numpy as np

from station.core.arrays import ComplexArray, FloatArray
from station.dsp.stft import StftBand, compute_stft


class FrameCache:
    """Transforms a stream in consecutive blocks, and retains the spectra of its last `capacity_samples`."""

    def __init__(self, band: StftBand, capacity_samples: int) -> None:
        self._band = band
        self._capacity_frames = capacity_samples // band.n_fft
        self._blocks: deque[ComplexArray] = deque()
        self._start_frame = 0  # of the oldest block
        self._stop_frame = 0

    def transform_block(self, audio: FloatArray) -> ComplexArray:
        """Return the spectra of the stream's next frames, which must not be modified.

        Args:
            audio: Shape (channels, a multiple of n_fft).

        Returns:
            Shape (channels, frames, bins from 0 Hz).
        """
        band = self._band
        spectra = compute_stft(audio, band.n_fft, band.n_fft, slice(band.stop_bin))
        while self._stop_frame - self._start_frame > self._capacity_frames:
            self._start_frame += self._blocks.popleft().shape[1]
        self._blocks.append(spectra)
        self._stop_frame += spectra.shape[1]
        return spectra

    def compute_band_stft(self, audio: FloatArray, start_sample: int) -> ComplexArray:
        """Return `compute_stft` of the band with 50% overlap, shape (channels, frames, bins of the band).

        Args:
            audio: An excerpt of the stream, shape (channels, samples), at least 2 * n_fft samples long.
            start_sample: Its index in the stream, a multiple of n_fft.
        """
        band = self._band
        frame_count = (audio.shape[1] - band.n_fft) // band.hop_length + 1
        stft = np.empty((len(audio), frame_count, band.stop_bin - band.start_bin), np.complex64)
        compute_stft(audio[:, band.hop_length :], band.n_fft, band.n_fft, band.bins, out=stft[:, 1::2])

        even_frames = stft[:, ::2]
        even_count = even_frames.shape[1]
        cached_start = self._start_frame - start_sample // band.n_fft
        block_start = cached_start
        for block in self._blocks:
            first = max(0, block_start)
            last = min(even_count, block_start + block.shape[1])
            if first < last:
                even_frames[:, first:last] = block[:, first - block_start : last - block_start, band.bins]
            block_start += block.shape[1]
        for first, last in ((0, min(even_count, cached_start)), (max(0, block_start), even_count)):
            if first < last:
                uncached_audio = audio[:, first * band.n_fft : last * band.n_fft]
                compute_stft(
                    uncached_audio, band.n_fft, band.n_fft, band.bins, out=even_frames[:, first:last]
                )
        return stft
