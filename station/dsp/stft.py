"""The short-time Fourier transform (STFT), restricted to a frequency band, and its inverse.

Every FFT in the package passes `norm`: without it numpy computes float32 input in double
precision, four times slower.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from station.core.arrays import ComplexArray, FloatArray
from station.core.constants import SAMPLE_RATE_HZ

SignalT = TypeVar("SignalT", FloatArray, ComplexArray)

# A band with a lower edge needs finer frequency resolution, to exclude leakage from wind noise.
N_FFT_BY_MIN_FREQUENCY_HZ = {500: 512, 250: 1024}
MAX_N_FFT = 2048
MIN_BAND_BINS = 4
FFT_BATCH_SAMPLES = 2**17  # a batch of this size fits in the CPU cache
FFT_BATCH_MULTIPLE = 8  # numpy transforms 4 rows at once with SIMD, and any others at half the speed
FAST_FFT_ODD_FACTORS = (1, 3, 5, 9, 15)


@dataclass(frozen=True, kw_only=True)
class StftBand:
    """An FFT length and the half-open range of bins to analyse."""

    n_fft: int
    start_bin: int
    stop_bin: int

    @classmethod
    def from_frequencies(cls, low_hz: float, high_hz: float) -> Self:
        """Return the band between the nearest bins. It excludes DC and Nyquist, and has 4 or more bins."""
        n_fft = min(
            (length for min_hz, length in N_FFT_BY_MIN_FREQUENCY_HZ.items() if low_hz >= min_hz),
            default=MAX_N_FFT,
        )
        low_bin = max(1, round(low_hz * n_fft / SAMPLE_RATE_HZ))
        high_bin = round(high_hz * n_fft / SAMPLE_RATE_HZ)
        stop_bin = min(n_fft // 2, max(low_bin + MIN_BAND_BINS, high_bin + 1))
        return cls(n_fft=n_fft, start_bin=min(low_bin, stop_bin - MIN_BAND_BINS), stop_bin=stop_bin)

    @property
    def hop_length(self) -> int:
        """The hop in samples, for 50% overlap."""
        return self.n_fft // 2

    @property
    def bins(self) -> slice:
        """The band's slice of a one-sided spectrum."""
        return slice(self.start_bin, self.stop_bin)

    @property
    def frequencies_hz(self) -> FloatArray:
        """The centre frequency of each bin of the band."""
        return np.arange(self.start_bin, self.stop_bin) * SAMPLE_RATE_HZ / self.n_fft


@cache
def get_hann_window(length: int) -> FloatArray:
    """Return the periodic Hann window as float32. The array is cached and must not be modified."""
    return (np.sin(np.pi * np.arange(length) / length) ** 2).astype(np.float32)


def compute_stft(
    audio: FloatArray,
    n_fft: int,
    hop_length: int,
    bins: slice = slice(None),
    *,
    out: ComplexArray | None = None,
) -> ComplexArray:
    """Return the one-sided STFT with a periodic Hann window, scaled by 1 / sqrt(n_fft).

    Frame k starts at sample k * hop_length, with no padding (librosa's `center=False`).

    Args:
        audio: Shape (..., samples), with `n_fft` or more samples.
        bins: The frequency bins to return.
        out: The array to write the result into.

    Returns:
        Shape (..., frames, bins); complex64 for float32 audio.
    """
    frame_count = (audio.shape[-1] - n_fft) // hop_length + 1
    strides = (*audio.strides[:-1], hop_length * audio.strides[-1], audio.strides[-1])
    frames = as_strided(audio, (*audio.shape[:-1], frame_count, n_fft), strides)
    if out is None:
        bin_count = len(range(n_fft // 2 + 1)[bins])
        out = np.empty((*frames.shape[:-1], bin_count), np.result_type(audio, np.complex64))
    batch_frames = FFT_BATCH_MULTIPLE * max(
        1, FFT_BATCH_SAMPLES * frame_count // (frames.size * FFT_BATCH_MULTIPLE)
    )
    for start_frame in range(0, frame_count, batch_frames):
        batch = slice(start_frame, start_frame + batch_frames)
        windowed_frames = np.multiply(frames[..., batch, :], get_hann_window(n_fft), order="C")
        out[..., batch, :] = np.fft.rfft(windowed_frames, norm="ortho")[..., bins]
    return out


def zero_pad(values: SignalT, length: int) -> SignalT:
    """Append zeros along the last axis, up to `length`.

    The `n` argument of numpy's FFT also pads, but then transforms one row at a time, at half the speed.
    """
    padded = np.zeros((*values.shape[:-1], length), values.dtype)
    padded[..., : values.shape[-1]] = values
    return padded


def overlap_add_in_place(frames: SignalT) -> SignalT:
    """Reconstruct a signal by weighted overlap-add. `frames` is modified in place.

    Reference: Griffin and Lim, "Signal estimation from modified short-time Fourier transform", 1984.

    Args:
        frames: Hann-windowed frames with 50% overlap, shape (..., frames, 2 * hop_length).

    Returns:
        Shape (..., (frames + 1) * hop_length). The first and last hop are tapered.
    """
    hop_length = frames.shape[-1] // 2
    frames *= _get_synthesis_window(2 * hop_length, frames.dtype)
    hops = np.empty((*frames.shape[:-2], frames.shape[-2] + 1, hop_length), frames.dtype)
    np.add(frames[..., 1:, :hop_length], frames[..., :-1, hop_length:], out=hops[..., 1:-1, :])
    hops[..., 0, :] = frames[..., 0, :hop_length]
    hops[..., -1, :] = frames[..., -1, hop_length:]
    return hops.reshape(*frames.shape[:-2], -1)


@cache
def _get_synthesis_window(length: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return the least-squares dual of the Hann window at 50% overlap."""
    window = get_hann_window(length)
    return np.asarray(window / (window**2 + np.roll(window, length // 2) ** 2), dtype)


def compute_power(spectrum: ComplexArray | FloatArray) -> FloatArray:
    """Return the squared magnitude of each element."""
    magnitude: FloatArray = np.abs(spectrum)
    return np.square(magnitude, out=magnitude)


def find_fast_fft_length(min_length: int) -> int:
    """Return the smallest length from `min_length` up that is a power of two times 1, 3, 5, 9 or 15."""
    return min(factor << (max(min_length - 1, 0) // factor).bit_length() for factor in FAST_FFT_ODD_FACTORS)
