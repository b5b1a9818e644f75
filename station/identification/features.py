"""The spectrogram features of a song, computed by the same code in training and in inference.

The code uses `np.log(1 + x)` and `np.exp(x) - 1`, which are several times faster than `log1p` and `expm1`.
"""

import math
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from station.core.arrays import ComplexArray, FloatArray, IntArray
from station.core.constants import SAMPLE_RATE_HZ
from station.dsp.filters import compute_moving_average, compute_quantile
from station.dsp.stft import compute_power, compute_stft, zero_pad

# Trained models and stored features depend on these.
FEATURE_VERSION = 1
HIGH_BAND_FEATURE_VERSION = 2  # of a band that ends above LOW_BAND_LIMIT_HZ
LOW_BAND_LIMIT_HZ = 10_000.0  # up to here, the bands start at START_BIN
FEATURE_HOP_LENGTH = 256
N_FFT_CHOICES = (2048, 1024, 512)
N_FFT_MULTIPLE = 32  # of a high band's n_fft
START_BIN = 2
BAND_COUNT = 56  # of two STFT bins each
LAYER_COUNT = 4
MAX_FRAME_COUNT = 6 * SAMPLE_RATE_HZ // FEATURE_HOP_LENGTH  # a longer song is cropped to its strongest 6 s
STEPS_PER_NEPER = 4  # quantization steps per unit of ln(1 + SNR)

POWER_EPSILON = 1e-20

BandHz = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class FeatureParameters:
    """Tuned on rendered scenes and the real recordings of docs/measurements.md.

    The models were trained with these values, so other defaults need a new `FEATURE_VERSION`.
    """

    min_hop_count: int = 16  # a shorter waveform is zero-padded to n_fft plus this many hops
    noise_smoothing_frames: int = 5  # moving average before the noise percentile
    noise_percentile: int = 25  # of a band's power over time
    noise_floor_gain: float = 2.0  # noise floor over that percentile
    peak_percentile: int = 95  # of the frames' maximum power; gives the peak power
    min_noise_to_peak_ratio: float = 1e-5  # limits the dynamic range to 50 dB
    peak_snr_quantile: float = 0.99  # of all time-frequency bins
    blur_frames: int = 7  # box filter of the ridge layer's unsharp mask, along time
    blur_bands: int = 5  # and along frequency
    ridge_gate_frames: int = 9  # moving average of the level that gates the ridges
    ridge_gate_level: float = 1.5  # ln(1 + SNR) below which ridges are attenuated
    onset_history_frames: int = 12  # preceding frames whose mean level estimates the reverberation
    noise_subtraction_level: float = 2.0  # subtracted from 1 + SNR in the peak-relative layer
    peak_compression_gain: float = 100.0  # g in ln(1 + g * power / peak power)
    level_divisor: float = 3.0  # the three divisors scale their layers for the networks
    peak_relative_divisor: float = 2.0
    onset_divisor: float = 2.0


FEATURE_PARAMETERS = FeatureParameters()


@dataclass(frozen=True, kw_only=True)
class SongFeatures:
    """A quantized SNR spectrogram: invariant to gain and stationary noise, and small enough to store."""

    log_snr: IntArray  # round(STEPS_PER_NEPER * ln(1 + SNR)), uint8, shape (frames, BAND_COUNT); even frames
    noise_floor: FloatArray  # relative to the song's peak power, shape (BAND_COUNT,)
    version: int = FEATURE_VERSION
    parameters: FeatureParameters = field(default=FEATURE_PARAMETERS, repr=False)

    @classmethod
    def from_audio(
        cls, waveform: FloatArray, band_hz: BandHz, *, parameters: FeatureParameters = FEATURE_PARAMETERS
    ) -> Self:
        """Compute the features of a mono waveform at `SAMPLE_RATE_HZ`."""
        powers = compute_power(compute_feature_stft(waveform, band_hz, parameters=parameters))
        return cls.from_powers(powers, band_hz, parameters=parameters)

    @classmethod
    def from_powers(
        cls, powers: FloatArray, band_hz: BandHz, *, parameters: FeatureParameters = FEATURE_PARAMETERS
    ) -> Self:
        """Compute the features from the power of `compute_feature_stft`, shape (frames, 2 * BAND_COUNT)."""
        band_powers = powers[:, ::2] + powers[:, 1::2]
        n_fft, start_bin = select_feature_bins(band_hz)
        start_band = round(band_hz[0] * n_fft / SAMPLE_RATE_HZ / 2) - start_bin // 2
        band_powers[:, : max(0, start_band)] = 0

        frame_count = len(band_powers)
        smoothed = compute_moving_average(band_powers, parameters.noise_smoothing_frames, axis=0)
        noise_rank = frame_count * parameters.noise_percentile // 100
        noise_power = np.partition(smoothed.T.copy(), noise_rank)[:, noise_rank]
        peak_power = np.sort(band_powers.max(axis=1))[frame_count * parameters.peak_percentile // 100]
        peak_power += np.float32(POWER_EPSILON)
        noise_floor = np.maximum(
            parameters.noise_floor_gain * noise_power, parameters.min_noise_to_peak_ratio * peak_power
        )

        snr = _crop_to_strongest_window(band_powers / noise_floor)
        return cls(
            log_snr=np.rint(STEPS_PER_NEPER * np.log(1 + snr)).astype(np.uint8),
            noise_floor=(noise_floor / peak_power).astype("<f4"),
            version=get_feature_version(band_hz),
            parameters=parameters,
        )

    @classmethod
    def from_bytes(cls, serialized: bytes, band_hz: BandHz | None = None) -> Self:
        """Decode the output of `to_bytes`.

        Raise ValueError if it is corrupt, or if its version is unknown or not that of `band_hz`.
        """
        if not serialized:
            raise ValueError("it has no features")
        versions = [get_feature_version(band_hz)] if band_hz else [FEATURE_VERSION, HIGH_BAND_FEATURE_VERSION]
        if serialized[0] not in versions:
            raise ValueError(f"its features are of version {serialized[0]}, not {versions[0]}")
        try:
            payload = zlib.decompress(serialized[1:])
        except zlib.error as error:
            raise ValueError(f"its features are damaged ({error})") from None
        noise_floor = np.frombuffer(payload, "<f4", BAND_COUNT)
        log_snr = np.frombuffer(payload, np.uint8, offset=noise_floor.nbytes).reshape(-1, BAND_COUNT)
        return cls(log_snr=log_snr, noise_floor=noise_floor, version=serialized[0])

    def to_bytes(self) -> bytes:
        """Return the version byte, then the zlib-compressed `noise_floor` and `log_snr`."""
        payload = self.noise_floor.tobytes() + self.log_snr.tobytes()
        compressor = zlib.compressobj(strategy=zlib.Z_RLE)  # noise has no repeats that are worth a search
        return bytes([self.version]) + compressor.compress(payload) + compressor.flush()

    @cached_property
    def peak_snr(self) -> int:
        """An upper quantile of `log_snr`, in its quantization steps of about 1.1 dB."""
        return int(compute_quantile(self.log_snr.astype(np.float32), self.parameters.peak_snr_quantile))

    @cached_property
    def feature_tensor(self) -> FloatArray:
        """The networks' input, shape (frames, BAND_COUNT, LAYER_COUNT).

        The layers are the spectral ridges, the level over the noise floor, the denoised level relative
        to the song's peak, and the onset strength.
        """
        parameters = self.parameters
        level = self.log_snr * np.float32(1 / STEPS_PER_NEPER)
        denoised_snr = np.maximum(np.exp(level) - parameters.noise_subtraction_level, 0)
        peak_relative_level = np.log(1 + denoised_snr * (parameters.peak_compression_gain * self.noise_floor))
        layers = [
            _compute_ridges(level, parameters),
            level / parameters.level_divisor,
            peak_relative_level / parameters.peak_relative_divisor,
            _compute_onset_strength(level, parameters.onset_history_frames) / parameters.onset_divisor,
        ]
        return np.stack(layers, axis=-1)


def get_feature_version(band_hz: BandHz) -> int:
    """Return the version of the features that are computed for `band_hz`."""
    return FEATURE_VERSION if band_hz[1] <= LOW_BAND_LIMIT_HZ else HIGH_BAND_FEATURE_VERSION


def select_feature_bins(band_hz: BandHz) -> tuple[int, int]:
    """Return `n_fft` and the first of the features' 2 * BAND_COUNT STFT bins.

    The bins of a high band end at its upper edge, and are widened until they reach its lower edge.
    """
    n_fft = select_n_fft(band_hz)
    if band_hz[1] <= LOW_BAND_LIMIT_HZ:
        return n_fft, START_BIN
    bin_count = 2 * BAND_COUNT
    high_hz = min(band_hz[1], SAMPLE_RATE_HZ / 2)
    while bin_count * SAMPLE_RATE_HZ / n_fft < high_hz - band_hz[0]:
        n_fft -= N_FFT_MULTIPLE
    stop_bin = 2 * math.ceil(high_hz * n_fft / SAMPLE_RATE_HZ / 2)
    return n_fft, max(0, stop_bin - bin_count)


def select_n_fft(band_hz: BandHz) -> int:
    """Return the largest `n_fft` whose bands cover `band_hz`, or else the smallest: 512 for 10 kHz."""
    for n_fft in N_FFT_CHOICES:
        if band_hz[1] <= 2 * BAND_COUNT * SAMPLE_RATE_HZ / n_fft:
            return n_fft
    return N_FFT_CHOICES[-1]


def compute_feature_stft(
    waveform: FloatArray, band_hz: BandHz, *, parameters: FeatureParameters = FEATURE_PARAMETERS
) -> ComplexArray:
    """Return the STFT bins that the features use, shape (frames, 2 * BAND_COUNT), of a mono waveform."""
    n_fft, start_bin = select_feature_bins(band_hz)
    min_length = n_fft + parameters.min_hop_count * FEATURE_HOP_LENGTH
    samples = np.asarray(waveform, np.float32)
    if len(samples) < min_length:
        samples = zero_pad(samples, min_length)
    return compute_stft(samples, n_fft, FEATURE_HOP_LENGTH, slice(start_bin, start_bin + 2 * BAND_COUNT))


def _crop_to_strongest_window(snr: FloatArray) -> FloatArray:
    """Return an even number of frames, up to `MAX_FRAME_COUNT`, with the largest summed magnitude."""
    if len(snr) <= MAX_FRAME_COUNT:
        return snr[: len(snr) // 2 * 2]
    cumulative_magnitude = np.cumsum(np.sqrt(snr).sum(axis=1))
    window_magnitudes = cumulative_magnitude[MAX_FRAME_COUNT:] - cumulative_magnitude[:-MAX_FRAME_COUNT]
    start_frame = int(window_magnitudes.argmax())
    return snr[start_frame : start_frame + MAX_FRAME_COUNT // 2 * 2]


def _compute_ridges(level: FloatArray, parameters: FeatureParameters) -> FloatArray:
    """Isolate the frequency contours by unsharp masking, attenuated where the SNR is low."""
    blurred = compute_moving_average(level, parameters.blur_frames, axis=0)
    blurred = compute_moving_average(blurred, parameters.blur_bands, axis=1)
    local_level = compute_moving_average(blurred, parameters.ridge_gate_frames, axis=0)
    gate: FloatArray = np.minimum(1, local_level / parameters.ridge_gate_level) ** 2
    return (level - blurred) * gate


def _compute_onset_strength(level: FloatArray, history_frames: int) -> FloatArray:
    """Return the level minus its mean over the preceding frames, which suppresses reverberation."""
    delayed = np.concatenate([level[:1].repeat(history_frames + 1, axis=0), level[:-1]])
    cumulative = np.cumsum(delayed, axis=0)
    preceding_mean: FloatArray = (cumulative[history_frames:] - cumulative[:-history_frames]) / history_frames
    return level - preceding_mean
