"""Quantile-based estimation of the noise floor: the background power per channel and STFT bin.

Reference: Stahl, Fischer and Bippus, "Quantile based noise estimation for spectral subtraction and
Wiener filtering", ICASSP 2000. Here the quantile is taken over averaged periodograms and corrected for bias.
"""

from dataclasses import dataclass

import numpy as np

from station.core.arrays import FloatArray
from station.dsp.stft import StftBand, compute_power, compute_stft

MIN_NOISE_POWER = 1e-15  # about the quantization noise of 24-bit samples; keeps the SNR of silence finite


@dataclass(frozen=True, kw_only=True)
class NoiseFloorParameters:
    """Parameters of the noise floor estimate.

    `quantile_bias` is derived. For Gaussian noise, the mean of 8 periodograms over its expectation is
    distributed as chi-squared(16) / 16, whose lower quartile is 0.745. The other values are design choices.
    """

    chunk_frames: int = 8  # periodograms per average
    quantile: float = 0.25  # tolerates songs in up to three quarters of the chunks
    quantile_bias: float = 0.745  # that quantile of noise over its mean power
    min_chunk_count: int = 8  # a short clip averages fewer frames, to give about this many chunks


NOISE_FLOOR_PARAMETERS = NoiseFloorParameters()


def compute_periodograms(audio: FloatArray, band: StftBand) -> FloatArray:
    """Return the Hann-windowed periodograms of non-overlapping frames.

    Args:
        audio: Shape (channels, samples).

    Returns:
        Power from 0 Hz to the band's upper edge, shape (channels, frames, band.stop_bin).
    """
    return compute_power(compute_stft(audio, band.n_fft, hop_length=band.n_fft, bins=slice(band.stop_bin)))


def average_frames(powers: FloatArray, chunk_frames: int) -> FloatArray:
    """Average (channels, frames, bins) to (channels, chunks, bins). An incomplete last chunk is dropped."""
    channel_count, frame_count, bin_count = powers.shape
    used_frame_count = frame_count - frame_count % chunk_frames
    chunks = powers[:, :used_frame_count].reshape(channel_count, -1, chunk_frames, bin_count)
    weights = np.full(chunk_frames, 1 / chunk_frames, powers.dtype)
    return np.asarray(weights @ chunks)


def compute_noise_floor(
    chunk_powers: FloatArray, *, parameters: NoiseFloorParameters = NOISE_FLOOR_PARAMETERS
) -> FloatArray:
    """Return the bias-corrected quantile over time of averaged periodograms.

    Args:
        chunk_powers: Means of `parameters.chunk_frames` periodograms, shape (channels, chunks, bins).

    Returns:
        Noise power, shape (channels, bins).
    """
    sorted_powers = np.sort(chunk_powers.transpose(0, 2, 1).copy(), axis=-1)
    rank = int(parameters.quantile * chunk_powers.shape[1])
    return np.asarray(sorted_powers[..., rank] / parameters.quantile_bias + MIN_NOISE_POWER)


def estimate_noise_floor(
    audio: FloatArray, band: StftBand, *, parameters: NoiseFloorParameters = NOISE_FLOOR_PARAMETERS
) -> FloatArray:
    """Return the noise floor of a clip.

    Args:
        audio: Shape (channels, samples), with `band.n_fft` or more samples.

    Returns:
        Noise power on the scale of `compute_stft`, shape (channels, band.stop_bin).
    """
    return estimate_noise_floor_from_powers(compute_periodograms(audio, band), parameters=parameters)


def estimate_noise_floor_from_powers(
    powers: FloatArray, *, parameters: NoiseFloorParameters = NOISE_FLOOR_PARAMETERS
) -> FloatArray:
    """Like `estimate_noise_floor`, from the result of `compute_periodograms`."""
    chunk_frames = min(parameters.chunk_frames, powers.shape[1] // parameters.min_chunk_count + 1)
    return compute_noise_floor(average_frames(powers, chunk_frames), parameters=parameters)
