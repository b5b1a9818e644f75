"""Delay-and-sum beamforming, and the inter-channel coherence of the aligned channels.

Throughout, `stft` holds aligned channels, normalized to a noise power of 1, with shape
(channels, frames, bins), and `powers` is its squared magnitude.
"""

from dataclasses import dataclass

import numpy as np

from station.core.arrays import BoolArray, ComplexArray, FloatArray, IntArray
from station.dsp.filters import compute_moving_average
from station.dsp.stft import StftBand, compute_power, get_hann_window

POWER_EPSILON = 1e-6


@dataclass(frozen=True, kw_only=True)
class BeamformingParameters:
    """Coherence and weights. Tuned on rendered scenes and the real recordings of docs/measurements.md."""

    compression_knee_snr: float = 2.0  # above which bins approach unit magnitude, so that only phase counts
    coherence_half_width_frames: int = 2  # of the smoothing window, at a window scale of 1
    coherence_half_width_bins: int = 1
    min_channel_energy: float = 1.0  # in units of a bin's noise power; the lower limit of a channel's weight


BEAMFORMING_PARAMETERS = BeamformingParameters()


@dataclass(frozen=True, kw_only=True)
class CrossPower:
    """The magnitude-compressed cross-power of aligned channels, summed over their ordered pairs."""

    phase_factors: ComplexArray  # (channels,): the rotations that put the channels in phase
    power: FloatArray  # (frames, bins), after those rotations
    max_power: FloatArray  # (frames, bins): its Cauchy-Schwarz bound, which identical channels attain


def align_channels(
    audio: FloatArray, channel_indices: IntArray, delays_samples: IntArray, band: StftBand
) -> FloatArray:
    """Return the selected channels, each advanced by its delay and zero-padded to its original length.

    Args:
        audio: Shape (channels, samples).
        delays_samples: Not negative, shape (channels,).
    """
    aligned = np.empty((len(channel_indices), audio.shape[1]), np.float32)
    for row, channel in zip(aligned, channel_indices, strict=True):
        advanced = audio[channel, delays_samples[channel] :]
        row[: len(advanced)] = advanced
        row[len(advanced) :] = 0
        # Without a fade-out, truncated wind noise would leak into the entire band.
        fade_samples = row[: len(advanced)][-band.hop_length :]
        fade_samples *= get_hann_window(band.n_fft)[band.n_fft - len(fade_samples) :]
    return aligned


def compute_cross_power(
    stft: ComplexArray, powers: FloatArray, *, parameters: BeamformingParameters = BEAMFORMING_PARAMETERS
) -> CrossPower:
    """Estimate a constant phase per channel, and sum the cross-powers of all pairs in each bin.

    TDOAs from an envelope leave the carrier phases undetermined. They are taken from the principal
    eigenvector of the spatial covariance matrix.
    """
    divisors = parameters.compression_knee_snr + powers
    auto_power = (powers / divisors).sum(axis=0)
    phasors = stft * np.reciprocal(np.sqrt(divisors, out=divisors), out=divisors)
    snapshots = phasors.reshape(len(stft), -1)
    spatial_covariance = np.vecdot(snapshots, snapshots[:, None])
    principal_eigenvector = np.linalg.eigh(spatial_covariance)[1][:, -1]
    phase_factors = np.exp(-1j * np.angle(principal_eigenvector))
    return CrossPower(
        phase_factors=phase_factors,
        power=compute_power(sum_channels(phasors, phase_factors)) - auto_power,
        max_power=(len(stft) - 1) * auto_power,
    )


def compute_coherence(
    cross_power: CrossPower, window_scale: int, *, parameters: BeamformingParameters = BEAMFORMING_PARAMETERS
) -> FloatArray:
    """Return the real part of the mean pairwise coherence around each bin, shape (frames, bins).

    It is 1 for a single source at the steered position, and 0 on average for uncorrelated noise.
    """
    frame_count = 2 * parameters.coherence_half_width_frames * window_scale + 1
    bin_count = 2 * parameters.coherence_half_width_bins * window_scale + 1
    power = smooth_spectrogram(cross_power.power, frame_count, bin_count)
    max_power = smooth_spectrogram(cross_power.max_power, frame_count, bin_count)
    return power / (max_power + POWER_EPSILON)


def smooth_spectrogram(values: FloatArray, frame_count: int, bin_count: int) -> FloatArray:
    """Return the moving average of values (frames, bins) over a rectangle with odd sides."""
    return compute_moving_average(compute_moving_average(values, frame_count, axis=0), bin_count, axis=1)


def compute_channel_weights(
    powers: FloatArray,
    mask: BoolArray,
    *,
    is_aligned: bool,
    parameters: BeamformingParameters = BEAMFORMING_PARAMETERS,
) -> FloatArray:
    """Return unit-norm weights in proportion to each channel's signal amplitude (maximum-ratio combining).

    Args:
        mask: The source's bins, shape (frames, bins).
        is_aligned: If False, only the best channel is selected, because a sum would smear the source.
    """
    signal_energies = powers.reshape(len(powers), -1) @ mask.ravel().astype(np.float32) - np.count_nonzero(
        mask
    )
    weights = np.sqrt(np.maximum(signal_energies, parameters.min_channel_energy))
    if not is_aligned:
        weights = np.eye(len(powers))[weights.argmax()]
    return np.asarray(weights / np.linalg.norm(weights), np.float32)


def sum_channels(stft: ComplexArray, weights: ComplexArray | FloatArray) -> ComplexArray:
    """Return the weighted sum of the channels, shape (frames, bins)."""
    return (weights.astype(np.complex64) @ stft.reshape(len(stft), -1)).reshape(stft.shape[1:])
