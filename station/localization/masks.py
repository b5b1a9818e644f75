"""Binary time-frequency masks from coherence and SNR, and the reverberation tail of a masked source.

Arrays have shape (frames, bins). An SNR is a bin's power over the noise floor, as a linear ratio.
`tail_snr` is the upper bound on the SNR of the sources already extracted, with their reverberation.
"""

import math
from dataclasses import dataclass

import numpy as np

from station.core.arrays import BoolArray, FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.dsp.filters import compute_moving_average, compute_quantile, compute_winsorized_channel_mean
from station.dsp.stft import StftBand
from station.localization.beamforming import CrossPower, compute_coherence, smooth_spectrogram

CORRELATION_EPSILON = 1e-3
MIN_TAIL_SNR = 1e-2  # below which a tail is truncated
SNR_EPSILON = 1e-6


@dataclass(frozen=True, kw_only=True)
class MaskParameters:
    """Mask thresholds. Tuned on rendered scenes and the real recordings of docs/measurements.md."""

    snr_smoothing_width: int = 3  # in frames and in bins

    # A source with TDOAs.
    min_snr: float = 2.2  # above which a bin holds more than noise
    min_relative_coherence: float = 0.6  # of the reference coherence
    reference_quantile: float = 0.8  # of the coherence above `min_snr`: the reference coherence
    min_coherence: float = 0.25  # the absolute threshold, at a window scale of 1,
    min_coherence_exponent: float = 1.5  # and the power of the window scale that divides it
    unit_scale_correlation: float = 0.3  # the window scale is this over the source's GCC correlation
    max_window_scale: int = 4

    # A faint source, whose mask is extended below `min_snr` by coherence over the widest window.
    max_faint_snr: float = 20.0  # the mean over its mask
    min_faint_coherence_sigmas: float = 4.0  # in standard deviations of the coherence of noise
    effective_bin_count: int = 60  # of independent bins in that window
    faint_edge_frames: int = 8  # excluded at either end, where edge padding inflates the coherence

    # A source without TDOAs.
    incoherent_min_snr: float = 3.0
    incoherent_tail_factor: float = 4.0  # multiplies `tail_margin`

    # The reverberation tail.
    tail_decay_db_s: float = 50.0  # an RT60 of 1.2 s
    tail_lead_frames: int = 2  # the offset at which the mask is also dilated backwards in time
    tail_spread_bins: int = 2  # the dilation in frequency
    tail_margin: float = 1.5  # by which a bin must exceed the tail to count as another source's
    negligible_tail_snr: float = 0.5
    residual_snr_factor: float = 1.3  # multiplies `min_snr` when the unexplained bins are counted

    # Bins that several sources claim.
    assignment_width_frames: int = 15  # long, because a whistle can briefly fit wrong TDOAs
    assignment_tolerance: float = 0.1  # of relative coherence below the best source's, to retain a bin


MASK_PARAMETERS = MaskParameters()


def estimate_snr(powers: FloatArray, *, parameters: MaskParameters = MASK_PARAMETERS) -> FloatArray:
    """Return the smoothed, winsorized channel mean of noise-normalized powers (channels, frames, bins)."""
    width = parameters.snr_smoothing_width
    return smooth_spectrogram(compute_winsorized_channel_mean(powers), width, width)


def find_active_bins(
    snr: FloatArray, tail_snr: FloatArray, *, parameters: MaskParameters = MASK_PARAMETERS
) -> BoolArray:
    """Return the bins that exceed both the noise floor and the tail."""
    return snr > parameters.min_snr + parameters.tail_margin * tail_snr


def estimate_coherent_mask(
    cross_power: CrossPower,
    snr: FloatArray,
    tail_snr: FloatArray,
    *,
    correlation: float,
    parameters: MaskParameters = MASK_PARAMETERS,
) -> tuple[BoolArray, FloatArray, float]:
    """Return the bins that are coherent at a source's TDOAs, the relative coherence, and its reference.

    Args:
        correlation: The source's mean GCC envelope, from 0 to 1. A faint or reverberant source is coherent
            only on average, so a lower value widens the coherence window.
    """
    ideal_scale = parameters.unit_scale_correlation / (correlation + CORRELATION_EPSILON)
    window_scale = max(1, min(int(ideal_scale), parameters.max_window_scale))
    coherence = compute_coherence(cross_power, window_scale)

    explained_snr = parameters.tail_margin * tail_snr
    is_active = find_active_bins(snr, tail_snr, parameters=parameters)
    reference = (
        compute_quantile(coherence[is_active], parameters.reference_quantile) if is_active.any() else 1
    )
    min_reference = parameters.min_coherence / parameters.min_relative_coherence
    min_reference /= window_scale**parameters.min_coherence_exponent
    relative_coherence = coherence / max(reference, min_reference)
    mask = is_active & (relative_coherence > parameters.min_relative_coherence)

    is_faint = snr[mask].sum() <= parameters.max_faint_snr * np.count_nonzero(mask)
    if is_faint:
        is_below_thresholds = (snr <= parameters.min_snr) & (explained_snr < parameters.negligible_tail_snr)
        mask |= _detect_significant_coherence(cross_power, parameters) & is_below_thresholds
    return mask, relative_coherence, reference


def _detect_significant_coherence(cross_power: CrossPower, parameters: MaskParameters) -> BoolArray:
    """Return where the coherence over the widest window is significantly above that of noise."""
    channel_count = len(cross_power.phase_factors)
    noise_sigma = 1 / np.sqrt(channel_count * (channel_count - 1) * parameters.effective_bin_count)
    coherence = compute_coherence(cross_power, parameters.max_window_scale)
    is_significant: BoolArray = coherence > parameters.min_faint_coherence_sigmas * noise_sigma
    is_significant[: parameters.faint_edge_frames] = False
    is_significant[-parameters.faint_edge_frames :] = False
    return is_significant


def estimate_incoherent_mask(
    snr: FloatArray, tail_snr: FloatArray, *, parameters: MaskParameters = MASK_PARAMETERS
) -> tuple[BoolArray, FloatArray]:
    """Return the mask of a source without TDOAs, from SNR alone, and a neutral relative coherence."""
    explained_snr = parameters.tail_margin * tail_snr
    mask = snr > parameters.incoherent_min_snr + parameters.incoherent_tail_factor * explained_snr
    return mask, np.full_like(snr, parameters.min_relative_coherence)


def estimate_reverberation_tail(
    snr: FloatArray, mask: BoolArray, band: StftBand, *, parameters: MaskParameters = MASK_PARAMETERS
) -> FloatArray:
    """Return an upper bound on the SNR that a source and its reverberation add to each bin.

    The masked SNR is dilated in time and frequency, and then held with an exponential decay.
    """
    frame_count, bin_count = snr.shape
    lead = parameters.tail_lead_frames
    spread = parameters.tail_spread_bins
    # With zeros after each row, shifts of the flattened array dilate both axes towards higher indices.
    row_length = bin_count + 2 * spread
    padded = np.zeros((frame_count + lead, row_length), np.float32)
    np.multiply(snr, mask, out=padded[:frame_count, :bin_count])
    flattened = padded.ravel()
    _hold_maximum_in_place(flattened, 2 * spread + 1, stride=1)
    _hold_maximum_in_place(flattened, lead + 2, stride=row_length)
    decay_db_per_frame = parameters.tail_decay_db_s * band.hop_length / SAMPLE_RATE_HZ
    range_db = 10 * math.log10(1 + float(flattened.max()) / MIN_TAIL_SNR)
    tail_frames = min(len(padded), math.ceil(range_db / decay_db_per_frame))
    _hold_maximum_in_place(flattened, tail_frames, stride=row_length, decay=10 ** (-decay_db_per_frame / 10))
    return np.ascontiguousarray(padded[lead:, spread : spread + bin_count])


def _hold_maximum_in_place(values: FloatArray, length: int, *, stride: int, decay: float = 1) -> None:
    """Replace each value by the maximum over `length` values up to it, each times `decay` per `stride`."""
    held_length = 1
    while held_length < length:
        shift = min(held_length, length - held_length)
        np.maximum(
            values[shift * stride :], values[: -shift * stride] * decay**shift, out=values[shift * stride :]
        )
        held_length += shift


def compute_residual_mask(
    snr: FloatArray, tail_snr: FloatArray, *, parameters: MaskParameters = MASK_PARAMETERS
) -> BoolArray:
    """Return the bins that the tail does not dominate, in which to search for further sources."""
    return (snr > parameters.tail_margin * tail_snr) | (tail_snr < parameters.negligible_tail_snr)


def count_unexplained_bins(
    snr: FloatArray, tail_snr: FloatArray, *, parameters: MaskParameters = MASK_PARAMETERS
) -> int:
    """Return the number of bins that are well above both the noise floor and the tail."""
    threshold = parameters.residual_snr_factor * parameters.min_snr + parameters.tail_margin * tail_snr
    return int(np.count_nonzero(snr > threshold))


def compute_assignment_score(
    relative_coherence: FloatArray, snr: FloatArray, *, parameters: MaskParameters = MASK_PARAMETERS
) -> FloatArray:
    """Return the SNR-weighted moving average of the relative coherence over time."""
    width = parameters.assignment_width_frames
    weighted_coherence = compute_moving_average(relative_coherence * snr, width, axis=0)
    return weighted_coherence / (compute_moving_average(snr, width, axis=0) + SNR_EPSILON)
