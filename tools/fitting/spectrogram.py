"""The spectrogram that every stage of fitting shares, with its noise floor."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, signal

from station.core.arrays import FloatArray, IntArray
from station.core.constants import SAMPLE_RATE_HZ
from station.dsp.stft import compute_power
from station_tools.fitting.notes import HOP_LENGTH
from station_tools.synthesis.theme import PITCH_RANGE_HZ

N_FFT = 512
BIN_HZ = SAMPLE_RATE_HZ / N_FFT
WINDOW_STD_SAMPLES = 64  # of the Gaussian window; short, to resolve steep frequency sweeps
# The standard deviations of the power of an impulse over time, and of a tone over frequency.
TIME_RESOLUTION_S = WINDOW_STD_SAMPLES / SAMPLE_RATE_HZ / 2**0.5
FREQUENCY_RESOLUTION_HZ = 1 / (4 * np.pi * TIME_RESOLUTION_S)
MIN_POWER = 1e-20

# The noise floor is a low quantile of each bin's smoothed power over time.
FLOOR_SMOOTHING_FRAMES = 15
FLOOR_QUANTILE = 0.15
FLOOR_MEDIAN_BINS = 21
MAX_FLOOR_TO_MEDIAN_RATIO = 4  # or a sustained whistle in a short clip becomes the floor
EXCESS_FLOOR_FACTOR = 3  # the multiple of the noise floor that `excess_powers` subtracts


@dataclass(frozen=True, kw_only=True)
class Spectrogram:
    """The bins of a recording that lie in the detection band. Matrices have the shape (frames, bins)."""

    bins: slice  # of `compute_spectrogram`
    frequencies_hz: FloatArray
    levels_db: FloatArray
    excess_powers: FloatArray  # above the noise
    noise_floor_db: FloatArray  # shape (bins,)

    @classmethod
    def from_audio(cls, waveform: FloatArray, band_hz: tuple[float, float]) -> Self:
        """Analyse a mono waveform."""
        low_bin, high_bin = (round(hz / BIN_HZ) for hz in np.clip(band_hz, *PITCH_RANGE_HZ))
        bins = slice(low_bin - 1, high_bin + 2)  # peak interpolation needs one more bin on each side
        powers = compute_spectrogram(waveform, bins)
        noise_floor = _estimate_noise_floor(powers)
        return cls(
            bins=bins,
            frequencies_hz=np.arange(bins.start, bins.stop, dtype=float) * BIN_HZ,
            levels_db=10 * np.log10(powers),
            excess_powers=np.maximum(powers - EXCESS_FLOOR_FACTOR * noise_floor, 0),
            noise_floor_db=10 * np.log10(noise_floor),
        )

    def find_bins(self, frequencies_hz: FloatArray) -> IntArray:
        """Return the index of the nearest bin to each frequency."""
        indices = np.rint(frequencies_hz / BIN_HZ).astype(int) - self.bins.start
        return np.asarray(indices.clip(0, len(self.frequencies_hz) - 1))


def compute_spectrogram(
    waveform: FloatArray, bins: slice = slice(None), hop_length: int = HOP_LENGTH
) -> FloatArray:
    """Return the power spectrogram, shape (frames, bins). Frame k is centred on sample k * hop_length."""
    frames = sliding_window_view(np.pad(waveform, N_FFT // 2), N_FFT)[::hop_length]
    window = signal.windows.gaussian(N_FFT, WINDOW_STD_SAMPLES).astype(np.float32)
    return compute_power(fft.rfft(frames * window, norm="ortho")[:, bins]) + MIN_POWER


def _estimate_noise_floor(powers: FloatArray) -> FloatArray:
    """Return the noise power of each bin, shape (bins,)."""
    smoothed = ndimage.uniform_filter1d(powers, FLOOR_SMOOTHING_FRAMES, axis=0)
    noise_floor = np.quantile(smoothed, FLOOR_QUANTILE, axis=0)
    median_floor = ndimage.median_filter(noise_floor, FLOOR_MEDIAN_BINS)
    return np.asarray(np.minimum(noise_floor, MAX_FLOOR_TO_MEDIAN_RATIO * median_floor).clip(MIN_POWER))
