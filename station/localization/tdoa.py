"""Refine time differences of arrival (TDOAs) on the GCC envelopes, with no geometric constraint.

TDOAs are represented as a time of arrival (TOA) per channel, from an arbitrary origin, so that all pairs are
consistent. Coordinate ascent maximizes the sum of the pairs' envelopes over integer TOAs, and parabolic
interpolation gives sub-sample precision.

Throughout, `gcc` is an array of `GccEnvelopes`, shape (channels, channels, 2 * max_lag + 1), and
`toa_samples` has shape (candidates, channels).
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from station.core.arrays import FloatArray, IntArray

EPSILON = 1e-9
HESSIAN_DIAGONAL_LOADING = 1.001  # the Hessian is singular, because a common shift changes no TDOA


@dataclass(frozen=True, kw_only=True)
class TdoaParameters:
    """TDOA refinement. Tuned on rendered scenes and the real recordings of docs/measurements.md."""

    sweep_count: int = 2  # of coordinate ascent over all channels, after the initial sweep
    log_likelihood_scale: float = 0.8  # a lag's log-likelihood is this times its peak-to-RMS ratio squared
    min_dominant_peak_ratio: float = 4.5  # of every pair, for TOAs to be proposed without the geometry
    min_dominant_peak_fraction: float = 0.7  # of each pair's maximum, at those TOAs


TDOA_PARAMETERS = TdoaParameters()


@dataclass(frozen=True, kw_only=True)
class RefinedTdoas:
    """The result of coordinate ascent."""

    toa_samples: IntArray  # (candidates, channels)
    objectives: FloatArray  # (candidates, channels, shifts): the summed GCC in each channel's last search


def sample_gcc(gcc: FloatArray, toa_samples: IntArray, *, offset_samples: int = 0) -> FloatArray:
    """Return each pair's envelope at its TDOA plus an offset, shape (candidates, channels, channels)."""
    max_lag = gcc.shape[-1] // 2
    channels = np.arange(len(gcc))
    lag_indices = toa_samples[:, :, None] - toa_samples[:, None, :] + max_lag + offset_samples
    return np.asarray(gcc[channels[:, None], channels, np.minimum(np.maximum(lag_indices, 0), 2 * max_lag)])


def compute_channel_peak_ratios(gcc: FloatArray, toa_samples: IntArray) -> FloatArray:
    """Return each channel's second-highest envelope among its pairs, shape (candidates, channels).

    The highest may be a chance peak, and the lowest may be the pair with a dead channel.
    """
    return np.sort(sample_gcc(gcc, toa_samples), axis=-1)[..., -2]


def refine_tdoas(
    gcc: FloatArray,
    toa_samples: IntArray,
    max_shift_samples: int,
    *,
    parameters: TdoaParameters = TDOA_PARAMETERS,
) -> RefinedTdoas:
    """Maximize the summed envelopes by coordinate ascent, in steps of at most `max_shift_samples`.

    Channels are updated from strongest to weakest. The initial sweep aligns each with stronger channels only.
    """
    max_lag = gcc.shape[-1] // 2
    shift_count = 2 * max_shift_samples + 1
    windows = sliding_window_view(gcc, shift_count, axis=-1)
    order = np.argsort(-gcc.max(axis=-1).sum(axis=1))
    initial_sweep = [(order[rank], order[:rank]) for rank in range(1, len(order))]
    full_sweep = [(channel, order) for channel in order]
    refined = toa_samples.copy()
    objectives = np.zeros((*refined.shape, shift_count), np.float32)
    centre_start = max_lag - max_shift_samples
    for sweep in [initial_sweep, *[full_sweep] * parameters.sweep_count]:
        previous = refined.copy()
        for channel, references in sweep:
            window_starts = (refined[:, channel, None] + centre_start) - refined.take(references, axis=1)
            window_starts = np.minimum(np.maximum(window_starts, 0), 2 * centre_start)
            objectives[:, channel] = windows[channel, references, window_starts].sum(axis=1)
            refined[:, channel] += objectives[:, channel].argmax(axis=1) - max_shift_samples
        if sweep is full_sweep and (refined == previous).all():
            break
    return RefinedTdoas(toa_samples=refined, objectives=objectives)


def interpolate_peaks(gcc: FloatArray, toa_samples: IntArray) -> FloatArray:
    """Refine integer TOAs by at most 1 sample, with a joint Newton step on a parabola through each peak."""
    left, peak, right = (sample_gcc(gcc, toa_samples, offset_samples=offset) for offset in (-1, 0, 1))
    gradient = (right - left).sum(axis=2) / 2
    curvature = np.maximum(2 * peak - left - right, 0)
    diagonal = HESSIAN_DIAGONAL_LOADING * curvature.sum(axis=2)[..., None] + EPSILON
    hessian = np.eye(len(gcc)) * diagonal - curvature
    step_samples = np.linalg.solve(hessian, gradient[..., None])[..., 0]
    return np.asarray(toa_samples + step_samples.clip(-1, 1))


def estimate_toa_errors(
    objectives: FloatArray, peak_ratios: FloatArray, *, parameters: TdoaParameters = TDOA_PARAMETERS
) -> FloatArray:
    """Return each TOA's standard deviation in samples, which reflects its peak's width and nearby peaks.

    Args:
        objectives: From `refine_tdoas`, shape (candidates, channels, shifts).
        peak_ratios: From `compute_channel_peak_ratios`, shape (candidates, channels).
    """
    relative_heights = objectives / (objectives.max(axis=-1, keepdims=True) + EPSILON)
    peak_log_likelihoods = parameters.log_likelihood_scale * peak_ratios[..., None] ** 2
    likelihoods = np.exp(peak_log_likelihoods * (relative_heights**2 - 1))
    offsets_samples = np.arange(objectives.shape[-1]) - objectives.argmax(axis=-1)[..., None]
    variances = (likelihoods * offsets_samples**2).sum(axis=-1) / likelihoods.sum(axis=-1)
    return np.asarray(np.sqrt(variances))


def find_dominant_toas(gcc: FloatArray, *, parameters: TdoaParameters = TDOA_PARAMETERS) -> IntArray | None:
    """Return TOAs of shape (channels,) that put every pair near its global maximum, if there are any."""
    is_pair = ~np.eye(len(gcc), dtype=bool)
    peak_indices = gcc.argmax(axis=-1)
    peaks = np.take_along_axis(gcc, peak_indices[..., None], axis=-1)[is_pair, 0]
    if peaks.min() < parameters.min_dominant_peak_ratio:
        return None
    # Each channel in turn is the reference for the others' lags.
    toa_samples = np.where(is_pair, peak_indices - gcc.shape[-1] // 2, 0).T
    peak_fractions = (sample_gcc(gcc, toa_samples)[:, is_pair] / peaks).min(axis=1)
    if peak_fractions.max() >= parameters.min_dominant_peak_fraction:
        return np.asarray(toa_samples[peak_fractions.argmax()])
    return None
