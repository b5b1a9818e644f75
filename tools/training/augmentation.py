"""Data augmentation: propagation, speed perturbation, interfering songs and noise.

Propagation is expensive, so `simulate_recording` runs once per stored example, and
`augment_spectrogram` each time that an example is used.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import soxr
from scipy.signal import lfilter

from station.config.schema import DetectConfig
from station.core.arrays import ComplexArray, FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.dsp.stft import compute_power
from station.identification.features import FEATURE_HOP_LENGTH, BandHz, SongFeatures, compute_feature_stft
from station_tools.synthesis.propagation import Habitat, simulate_propagation

NOMINAL_SPEED_OF_SOUND_M_S = 343
MAX_WINDOW_HOPS = 8  # the longest window of `compute_feature_stft`
NOISE_BANK_FRAMES = 20_000
GAIN_CURVE_KNOT_COUNT = 6
SPECTRAL_REVERBERATION_DB = (-28, 4)  # the tail's energy relative to the direct sound's
MAGNITUDE_EPSILON = 1e-20
POWER_EPSILON = 1e-12


@dataclass(frozen=True, kw_only=True)
class RecordingParameters:
    """The ranges of the uniform distributions from which `simulate_recording` draws a scene."""

    ground_reflection: tuple[float, float] = (0, 0.9)
    reverberation_db: tuple[float, float] = (-24, 4)  # as in `Habitat`
    rt60_s: tuple[float, float] = (0.15, 1.1)
    distance_m: tuple[float, float] = (4, 50)
    source_height_m: tuple[float, float] = (0.3, 10)
    microphone_height_m: tuple[float, float] = (0.2, 2)
    pre_roll_frames: tuple[int, int] = (2, 14)  # before the direct arrival; the upper bound is excluded


@dataclass(frozen=True, kw_only=True)
class AugmentationParameters:
    """The distributions of `augment_spectrogram`. A pair is a uniform range that excludes its upper bound."""

    song_equalization_db: float = 4  # standard deviation of a random gain curve over frequency

    # Interference and noise are scaled to a reference power: a percentile of the frames' peak powers.
    reference_percentile: int = 90
    reference_peak_fraction: float = 1e-3  # of the overall peak, added for a song that is mainly silence

    interferer_counts: tuple[int, ...] = (0, 0, 1, 1, 2, 3)  # equally likely
    interferer_log10_power: tuple[float, float] = (-2.2, 0.6)  # -22 to +6 dB

    snr_db: tuple[float, float] = (5, 42)
    noise_equalization_db: float = 5  # standard deviation of a random gain curve over frequency
    noise_modulation_db: float = 1  # the same over time
    noise_slope: tuple[float, float] = (0, 1)  # its magnitude is proportional to frequency ** -slope
    noise_reference_bin: int = 40  # about where the slope has a gain of 1
    noise_frequency_offset: float = 0.05  # in reference frequencies; limits the gain of bin 0

    impulse_probability: float = 0.15  # of broadband clicks, such as raindrops
    impulse_count: tuple[int, int] = (1, 12)
    impulse_gain: tuple[float, float] = (2, 12)

    low_pass_probability: float = 0.15  # of the band limit of a recording sampled at 16 kHz
    low_pass_bin: tuple[int, int] = (85, 95)


RECORDING_PARAMETERS = RecordingParameters()
AUGMENTATION_PARAMETERS = AugmentationParameters()


def simulate_recording(
    waveform: FloatArray,
    frame_count: int,
    band_hz: BandHz,
    rng: np.random.Generator,
    *,
    parameters: RecordingParameters = RECORDING_PARAMETERS,
) -> FloatArray:
    """Propagate a mono waveform through a random habitat, without noise.

    Returns:
        STFT magnitudes with a peak of 1, as float16, truncated or padded to shape (frame_count, bins).
    """
    habitat = Habitat(
        ground_reflection=rng.uniform(*parameters.ground_reflection),
        reverberation_db=rng.uniform(*parameters.reverberation_db),
        rt60_s=rng.uniform(*parameters.rt60_s),
    )
    source_m = np.array([rng.uniform(*parameters.distance_m), 0, rng.uniform(*parameters.source_height_m)])
    microphones_m = np.array([[0, 0, rng.uniform(*parameters.microphone_height_m)]])
    received = simulate_propagation(waveform, source_m, microphones_m, habitat, rng)[0]

    delay_samples = int(np.linalg.norm(source_m) / NOMINAL_SPEED_OF_SOUND_M_S * SAMPLE_RATE_HZ)
    pre_roll_samples = rng.integers(*parameters.pre_roll_frames) * FEATURE_HOP_LENGTH
    pre_roll_samples += rng.integers(FEATURE_HOP_LENGTH)
    start = max(0, delay_samples - int(pre_roll_samples))
    stop = start + (frame_count + MAX_WINDOW_HOPS) * FEATURE_HOP_LENGTH
    magnitudes = _fix_frame_count(np.abs(compute_feature_stft(received[start:stop], band_hz)), frame_count)
    return np.asarray(magnitudes / (magnitudes.max() + MAGNITUDE_EPSILON), np.float16)


def add_reverberation(magnitudes: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Add an exponentially decaying tail to STFT magnitudes. It is far cheaper than `simulate_recording`."""
    rt60_frames = rng.uniform(*RECORDING_PARAMETERS.rt60_s) * SAMPLE_RATE_HZ / FEATURE_HOP_LENGTH
    decay = 10 ** (-6 / rt60_frames)
    gain = 10 ** (rng.uniform(*SPECTRAL_REVERBERATION_DB) / 10)
    numerator, denominator = np.array([[0, gain * (1 - decay)], [1, -decay]], np.float32)
    tail_powers = lfilter(numerator, denominator, magnitudes**2, axis=0)
    return np.asarray(np.abs(magnitudes + np.sqrt(tail_powers) * _draw_white_noise(len(magnitudes), rng)))


def perturb_speed(waveform: FloatArray, deviation: float, rng: np.random.Generator) -> FloatArray:
    """Resample a waveform by a log-normal factor, which changes both its duration and its pitch."""
    target_rate_hz = round(SAMPLE_RATE_HZ * np.exp(rng.normal(0, deviation)), -1)
    return np.asarray(soxr.resample(waveform, SAMPLE_RATE_HZ, target_rate_hz, "LQ"))


def augment_spectrogram(
    magnitudes: FloatArray,
    interferers: Sequence[FloatArray],
    band_hz: BandHz,
    rng: np.random.Generator,
    *,
    parameters: AugmentationParameters = AUGMENTATION_PARAMETERS,
) -> FloatArray:
    """Return the feature tensor of `simulate_features`, shape (frames, BAND_COUNT, LAYER_COUNT)."""
    return simulate_features(magnitudes, interferers, band_hz, rng, parameters=parameters).feature_tensor


def simulate_features(
    magnitudes: FloatArray,
    interferers: Sequence[FloatArray],
    band_hz: BandHz,
    rng: np.random.Generator,
    *,
    parameters: AugmentationParameters = AUGMENTATION_PARAMETERS,
) -> SongFeatures:
    """Apply random equalization, interfering songs and noise, and compute the features.

    Args:
        magnitudes: A result of `simulate_recording`, shape (frames, bins).
        interferers: Other such results, from which the interfering songs are drawn. May be empty.
    """
    frame_count, bin_count = magnitudes.shape
    powers = (magnitudes * _generate_gain_curve(bin_count, parameters.song_equalization_db, rng)) ** 2
    percentile_power = np.sort(powers.max(axis=1))[frame_count * parameters.reference_percentile // 100]
    reference_power = percentile_power + parameters.reference_peak_fraction * powers.max() + POWER_EPSILON

    interferer_count = rng.choice(parameters.interferer_counts) if interferers else 0
    for _ in range(interferer_count):
        interferer = _draw_interferer(interferers, frame_count, rng)
        power_gain = np.float32(reference_power * 10 ** rng.uniform(*parameters.interferer_log10_power))
        powers += interferer**2 * power_gain

    noise = _generate_noise(frame_count, bin_count, reference_power, rng, parameters)
    noisy_powers = compute_power(np.sqrt(powers) + noise)
    if rng.random() < parameters.low_pass_probability:
        noisy_powers[:, rng.integers(*parameters.low_pass_bin) :] = 0
    return SongFeatures.from_powers(noisy_powers.astype(np.float32), band_hz)


def _draw_interferer(
    interferers: Sequence[FloatArray], frame_count: int, rng: np.random.Generator
) -> FloatArray:
    """Return the magnitudes of a random song, randomly truncated and circularly shifted in time."""
    interferer = interferers[int(rng.integers(len(interferers)))]
    excerpt_frames = rng.integers(frame_count // 4, 2 * frame_count)
    excerpt = _fix_frame_count(interferer[:excerpt_frames].astype(np.float32), frame_count)
    return np.roll(excerpt, rng.integers(frame_count), axis=0)


def _generate_noise(
    frame_count: int,
    bin_count: int,
    reference_power: float,
    rng: np.random.Generator,
    parameters: AugmentationParameters,
) -> ComplexArray:
    """Return the STFT of coloured, slowly modulated noise at a random SNR, shape (frames, bins)."""
    white_noise = _draw_white_noise(frame_count, rng)
    noise = white_noise * _generate_gain_curve(bin_count, parameters.noise_equalization_db, rng)

    relative_frequencies = np.arange(bin_count, dtype=np.float32) / parameters.noise_reference_bin
    slope = rng.uniform(*parameters.noise_slope)
    noise *= (relative_frequencies + parameters.noise_frequency_offset) ** np.float32(-slope)

    noise_rms = np.float32(reference_power**0.5 * 10 ** (-rng.uniform(*parameters.snr_db) / 20))
    noise *= noise_rms * _generate_gain_curve(frame_count, parameters.noise_modulation_db, rng)[:, None]

    if rng.random() < parameters.impulse_probability:
        impulse_frames = rng.integers(frame_count, size=rng.integers(*parameters.impulse_count))
        noise[impulse_frames] *= np.float32(rng.uniform(*parameters.impulse_gain))
    return noise


def _generate_gain_curve(length: int, deviation_db: float, rng: np.random.Generator) -> FloatArray:
    """Return amplitude gains that are piecewise linear in dB between normally distributed knots."""
    knots_db = rng.normal(0, deviation_db, GAIN_CURVE_KNOT_COUNT)
    positions = np.linspace(0, GAIN_CURVE_KNOT_COUNT - 1, length)
    gains_db = np.interp(positions, np.arange(GAIN_CURVE_KNOT_COUNT), knots_db)
    return np.asarray(10 ** (gains_db / 20), np.float32)


def _fix_frame_count(magnitudes: FloatArray, frame_count: int) -> FloatArray:
    """Truncate or zero-pad the end of a spectrogram (frames, bins)."""
    magnitudes = magnitudes[:frame_count]
    return np.pad(magnitudes, ((0, frame_count - len(magnitudes)), (0, 0)))


def _draw_white_noise(frame_count: int, rng: np.random.Generator) -> ComplexArray:
    start_frame = rng.integers(NOISE_BANK_FRAMES - frame_count)
    return _generate_noise_bank()[start_frame : start_frame + frame_count]


@cache
def _generate_noise_bank() -> ComplexArray:
    """Return the STFT of white noise with a mean power of 1, of at least NOISE_BANK_FRAMES frames."""
    sample_count = (NOISE_BANK_FRAMES + 2) * FEATURE_HOP_LENGTH
    white_noise = np.random.default_rng(0).standard_normal(sample_count, np.float32)
    spectra = compute_feature_stft(white_noise, DetectConfig().band_hz)
    return np.asarray(spectra / np.sqrt(compute_power(spectra).mean()))
