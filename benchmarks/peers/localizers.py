"""Other localizers."""

import importlib
import importlib.util
import itertools
import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType

import numpy as np
from scipy import ndimage, optimize, signal

from benchmarks.common.songs import BAND_HZ
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.core.errors import InputError

PRE_ROLL_S = 0.5  # of background before a song, from which spectral subtraction estimates the noise
SUBTRACTION_N_FFT = 512
NOISE_FRAME_COUNT = 13  # whose minimum power is the noise estimate
OVERSUBTRACTION_FACTOR = 30
MIN_SUBTRACTION_GAIN = 10 ** (-25 / 20)

# From a clip of shape (microphones, samples), their positions and the speed of sound, to (x, y) in metres.
PeerLocalizer = Callable[[FloatArray, FloatArray, float], FloatArray]


def subtract_noise(clip: FloatArray) -> FloatArray:
    """Spectral subtraction with the gain rule of pyroomacoustics, vectorized."""
    spectra = signal.stft(clip, nperseg=SUBTRACTION_N_FFT)[2]
    powers = np.abs(spectra) ** 2 + 1e-30
    noise_powers = ndimage.minimum_filter1d(
        powers, NOISE_FRAME_COUNT, origin=NOISE_FRAME_COUNT // 2, mode="constant"
    )
    gains = np.maximum(1 - OVERSUBTRACTION_FACTOR * noise_powers / powers, MIN_SUBTRACTION_GAIN)
    return np.asarray(signal.istft(spectra * gains, nperseg=SUBTRACTION_N_FFT)[1])


def localize_with_paper_pipeline(
    clip: FloatArray, microphones_m: FloatArray, speed_of_sound_m_s: float
) -> FloatArray:
    """Band-pass filter, spectral subtraction, cross-correlation of each pair, and a source at z = 0.

    Least squares replaces the paper's network, which it outperforms on the paper's own test.
    """
    sos = signal.butter(4, BAND_HZ, "bandpass", fs=SAMPLE_RATE_HZ, output="sos")
    filtered = signal.sosfilt(sos, clip)
    denoised = subtract_noise(filtered)
    pairs = list(itertools.combinations(range(len(clip)), 2))
    lags = signal.correlation_lags(denoised.shape[1], denoised.shape[1])
    range_differences_m = []
    for first, second in pairs:
        spacing_m = np.linalg.norm(microphones_m[first] - microphones_m[second])
        is_feasible = np.abs(lags) <= spacing_m / speed_of_sound_m_s * SAMPLE_RATE_HZ
        correlation = signal.correlate(denoised[first], denoised[second])
        tdoa_samples = lags[is_feasible][correlation[is_feasible].argmax()]
        range_differences_m.append(tdoa_samples * speed_of_sound_m_s / SAMPLE_RATE_HZ)
    first_indices, second_indices = np.transpose(pairs)

    def compute_residuals_m(position_m: FloatArray) -> FloatArray:
        ranges_m = np.linalg.norm(microphones_m - [*position_m, 0], axis=1)
        return np.asarray(ranges_m[first_indices] - ranges_m[second_indices] - range_differences_m)

    return np.asarray(optimize.least_squares(compute_residuals_m, microphones_m.mean(axis=0)[:2]).x)


@cache
def import_opensoundscape() -> tuple[ModuleType, ModuleType]:
    """Import two of its modules without the packages' __init__.py, which imports a training stack."""
    for package in ("opensoundscape", "opensoundscape.localization"):
        spec = importlib.util.find_spec(package)
        if not spec:
            raise InputError(f"{package}: not installed; see benchmarks/README.md, or pass --no-peers")
        sys.modules[package] = importlib.util.module_from_spec(spec)
    return (
        importlib.import_module("opensoundscape.signal_processing"),
        importlib.import_module("opensoundscape.localization.localization_algorithms"),
    )


def localize_with_opensoundscape(
    clip: FloatArray, microphones_m: FloatArray, speed_of_sound_m_s: float
) -> FloatArray:
    """GCC-PHAT against the first microphone, and least squares in 3D."""
    signal_processing, algorithms = import_opensoundscape()
    max_tdoa_s = np.linalg.norm(microphones_m - microphones_m[0], axis=1).max() / speed_of_sound_m_s
    tdoas_s = [
        signal_processing.tdoa(channel, clip[0], max_tdoa_s, "phat", SAMPLE_RATE_HZ, frequency_range=BAND_HZ)
        for channel in clip[1:]
    ]
    position_m = algorithms.localize(
        microphones_m, np.array([0, *tdoas_s]), "least_squares", speed_of_sound_m_s
    )
    return np.asarray(position_m[:2])


def load_localizers() -> dict[str, PeerLocalizer]:
    """Return each method by name."""
    import_opensoundscape()  # outside any timed section
    return {"OpenSoundscape": localize_with_opensoundscape, "Bistel et al.": localize_with_paper_pipeline}
