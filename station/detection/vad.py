"""Voice activity detection (VAD) by harmonic comb."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import soxr

from station.core.arrays import BoolArray, FloatArray, IntArray
from station.core.constants import SAMPLE_RATE_HZ
from station.dsp.filters import compute_moving_average
from station.dsp.stft import compute_power, compute_stft

BATCH_FRAMES = 256  # bounds the memory


@dataclass(frozen=True, kw_only=True)
class VadParameters:
    """Parameters of the VAD. Ratios are of power.

    The F0 range is that of human speech. The other values were chosen empirically.
    """

    sample_rate_hz: int = 3200  # of the analysis, which needs only the first harmonics
    n_fft: int = 192  # 60 ms
    hop_length: int = 48
    f0_range_hz: tuple[int, int] = (55, 400)
    f0_count: int = 130  # candidates, spaced logarithmically
    harmonic_count: int = 8
    max_harmonic_hz: float = 1400.0
    smoothing_frames: int = 5  # before the noise floor's quantile
    noise_floor_quantile: float = 0.25  # over time, so that a stationary hum is part of the floor
    min_snr: float = 5.0  # of a harmonic
    min_peak_to_valley_ratio: float = 5.0  # of a harmonic to the mean of the two adjacent valleys
    min_peak_fraction: float = 1e-6  # of the waveform's squared peak; lower powers are coding artefacts
    min_harmonic_count: int = 3  # in a voiced frame
    min_voiced_frames: int = 5  # consecutive: one short vowel
    f0_transition_width: int = 7  # the span of candidates that can follow an F0 in the next frame


VAD_PARAMETERS = VadParameters()


@dataclass(frozen=True, kw_only=True)
class _HarmonicComb:
    """The STFT bins at and between the harmonics. Neighbouring F0 candidates share most of them."""

    teeth: IntArray  # each distinct peak bin with its lower and upper valley bin, shape (3, teeth)
    tooth_indices: IntArray  # shape (harmonics, F0 candidates)


def find_voiced_times(
    waveform: FloatArray, sample_rate_hz: int = SAMPLE_RATE_HZ, *, parameters: VadParameters = VAD_PARAMETERS
) -> FloatArray:
    """Return the times in seconds at which a mono waveform has a continuous F0 in the range of speech.

    Dogs, crows and engines may be voiced too, and whispers are not.
    """
    resampled = soxr.resample(waveform, sample_rate_hz, parameters.sample_rate_hz)
    track_samples = parameters.n_fft + (parameters.min_voiced_frames - 1) * parameters.hop_length
    if len(resampled) < track_samples + parameters.hop_length:
        return np.zeros(0)
    powers = compute_power(compute_stft(resampled, parameters.n_fft, parameters.hop_length))
    powers = powers.T.copy()  # gathering whole rows is many times faster than gathering columns
    peak_powers = powers * (powers > _compute_power_threshold(waveform, powers, parameters))
    is_track_start = []
    for start_frame in range(0, powers.shape[1], BATCH_FRAMES):
        batch = slice(start_frame, start_frame + BATCH_FRAMES + parameters.min_voiced_frames - 1)
        is_voiced = _detect_voiced_frames(powers[:, batch], peak_powers[:, batch], parameters)
        is_track_start.append(_find_track_starts(is_voiced, parameters))
    start_samples = np.flatnonzero(np.concatenate(is_track_start)) * parameters.hop_length
    return np.asarray((start_samples + track_samples / 2) / parameters.sample_rate_hz)


def _compute_power_threshold(
    waveform: FloatArray, powers: FloatArray, parameters: VadParameters
) -> FloatArray:
    """Return the minimum power of a harmonic in each bin, shape (bins, 1)."""
    smoothed_powers = compute_moving_average(powers, parameters.smoothing_frames, axis=1)
    noise_floor = np.sort(smoothed_powers)[:, int(parameters.noise_floor_quantile * powers.shape[1]), None]
    peak_power = max(waveform.max(), -waveform.min()) ** 2
    return np.asarray(np.maximum(parameters.min_snr * noise_floor, parameters.min_peak_fraction * peak_power))


def _detect_voiced_frames(
    powers: FloatArray, peak_powers: FloatArray, parameters: VadParameters
) -> BoolArray:
    """Return, with shape (F0 candidates, frames), whether enough harmonics are spectral peaks.

    Args:
        powers: Shape (bins, frames).
        peak_powers: The same, but 0 where the power is too low for a harmonic.
    """
    comb = _get_harmonic_comb(parameters)
    peak_bins, lower_valley_bins, upper_valley_bins = comb.teeth
    valley_sums = powers[lower_valley_bins] + powers[upper_valley_bins]
    is_harmonic = peak_powers[peak_bins] > parameters.min_peak_to_valley_ratio / 2 * valley_sums
    harmonic_counts = is_harmonic.view(np.uint8)[comb.tooth_indices].sum(axis=0, dtype=np.uint8)
    return np.asarray(harmonic_counts >= parameters.min_harmonic_count)


def _find_track_starts(is_voiced: BoolArray, parameters: VadParameters) -> BoolArray:
    """Return whether an F0 track of `min_voiced_frames` consecutive voiced frames starts at each frame."""
    is_track_end = is_voiced
    for track_length in range(1, parameters.min_voiced_frames):
        predecessors = is_track_end[:, :-1].copy()
        has_predecessor = predecessors.copy()
        for shift in range(1, parameters.f0_transition_width // 2 + 1):
            has_predecessor[shift:] |= predecessors[:-shift]
            has_predecessor[:-shift] |= predecessors[shift:]
        is_track_end = is_voiced[:, track_length:] & has_predecessor
    return np.asarray(is_track_end.any(axis=0))


@cache
def _get_harmonic_comb(parameters: VadParameters) -> _HarmonicComb:
    f0_hz = np.geomspace(*parameters.f0_range_hz, parameters.f0_count)
    harmonics_hz = np.arange(1, parameters.harmonic_count + 1)[:, None] * f0_hz
    frequencies_hz = np.stack([harmonics_hz, harmonics_hz - f0_hz / 2, harmonics_hz + f0_hz / 2])
    bins = np.rint(frequencies_hz * parameters.n_fft / parameters.sample_rate_hz).astype(int)
    # A harmonic that is out of range gets bin 0 as its peak and its valleys, so it is never a peak.
    bins = np.minimum(bins, parameters.n_fft // 2) * (harmonics_hz < parameters.max_harmonic_hz)
    teeth, tooth_indices = np.unique(bins.reshape(3, -1), axis=1, return_inverse=True)
    return _HarmonicComb(teeth=teeth, tooth_indices=tooth_indices.reshape(harmonics_hz.shape))
