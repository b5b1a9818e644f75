"""Histograms of oriented gradients (HOG) of a spectrogram, and their covariances over time.

After Dalal and Triggs (2005), "Histograms of oriented gradients for human detection", and Carreira and
others (2012), "Semantic segmentation with second-order pooling".
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from station.core.arrays import BoolArray, FloatArray, IntArray
from station.dsp.scaling import scale_to_energy
from station.identification.features import BAND_COUNT

FIRST_BAND_CENTRE = 1.25  # in bandwidths: band 0 is STFT bins 2 and 3
LOWEST_FILTER_BAND = 5  # the band at the centre of the lowest filter
FILTER_WIDTH = 0.55  # the filters' standard deviation over their spacing
EPSILON = 1e-12


@dataclass(frozen=True, kw_only=True)
class HogParameters:
    """Tuned on the real recordings of docs/measurements.md. The species encoder was trained with these."""

    histogram_scale_count: int = 4  # time scales, each half as fine as the one before
    histogram_orientation_count: int = 8  # bins over 180 degrees
    histogram_filter_count: int = 14
    saturation_energy: float = 4.0  # above it, a gradient counts by its magnitude instead of its energy
    covariance_scale_count: int = 3
    cell_orientation_count: int = 4
    cell_filter_count: int = 8
    cell_steps: int = 4  # 23 ms at the finest time scale
    eigenvalue_exponent: float = 0.4


HOG_PARAMETERS = HogParameters()


def compute_hog_descriptor(level: FloatArray, *, parameters: HogParameters = HOG_PARAMETERS) -> FloatArray:
    """Return each time scale's onset histogram, then its covariances, each with unit norm or all zero.

    Args:
        level: A log spectrogram, shape (frames, BAND_COUNT), of at least 64 frames.
    """
    parts = []
    for scale_index in range(parameters.histogram_scale_count):
        moments, is_onset = _compute_orientation_moments(level)
        # Reverberation blurs the end of a note, but not its start.
        weights = is_onset / np.sqrt(moments[0] + np.float32(parameters.saturation_energy))
        band_moments = np.einsum("mtb,tb->mb", moments, weights)
        histogram = _create_orientation_bins(parameters.histogram_orientation_count) @ band_moments
        parts.append(
            normalize_histogram(histogram @ create_filter_bank(parameters.histogram_filter_count)[1:-1])
        )
        if scale_index < parameters.covariance_scale_count:
            parts += _compute_cell_covariances(moments, parameters)
        level = halve_frame_rate(level)
    return np.concatenate(parts)


def normalize_histogram(histogram: FloatArray) -> FloatArray:
    """Return the square roots of the bins' fractions, flattened, which have unit norm."""
    counts = np.maximum(histogram, 0).ravel()
    return np.asarray(np.sqrt(counts / (counts.sum() + EPSILON)), np.float32)


def halve_frame_rate(level: FloatArray) -> FloatArray:
    """Smooth along the first axis with a binomial kernel, and return every second frame."""
    return np.asarray((level[:-3:2] + level[3::2] + 3 * (level[1:-2:2] + level[2:-1:2])) / 8)


@cache
def create_filter_bank(filter_count: int) -> FloatArray:
    """Return Gaussian filters on a log-frequency axis, shape (BAND_COUNT, filter_count)."""
    frequencies = np.arange(BAND_COUNT) + FIRST_BAND_CENTRE
    return create_log_filters(frequencies, frequencies[LOWEST_FILTER_BAND], frequencies[-1], filter_count)


def create_log_filters(frequencies: FloatArray, lowest: float, highest: float, count: int) -> FloatArray:
    """Return Gaussian filters, log-spaced from `lowest` to `highest`, shape (frequencies, count)."""
    centres, spacing = np.linspace(np.log(lowest), np.log(highest), count, retstep=True)
    z_scores = (np.log(frequencies)[:, None] - centres) / (FILTER_WIDTH * spacing)
    return np.asarray(np.exp(-0.5 * z_scores**2).round(6), np.float32)  # denormal numbers are slow


def _compute_orientation_moments(level: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Return the gradient energy times 1, cos 2θ, sin 2θ, cos 4θ and sin 4θ, and where the level rises."""
    time_gradient = level[2:, 1:-1] - level[:-2, 1:-1]
    frequency_gradient = level[1:-1, 2:] - level[1:-1, :-2]
    time_energy = time_gradient**2
    frequency_energy = frequency_gradient**2
    energy = time_energy + frequency_energy
    cosine = time_energy - frequency_energy
    sine = 2 * time_gradient * frequency_gradient
    factor = 2 * cosine / (energy + np.float32(EPSILON))
    return np.stack([energy, cosine, sine, cosine * factor - energy, sine * factor]), time_gradient >= 0


@cache
def _create_orientation_bins(count: int) -> FloatArray:
    """Return the Fourier coefficients of cos⁴(θ - bin centre), shape (count, 5 moments)."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    terms = [
        np.full(count, 3),
        4 * np.cos(angles),
        4 * np.sin(angles),
        np.cos(2 * angles),
        np.sin(2 * angles),
    ]
    return np.asarray(np.stack(terms, axis=1) / 8, np.float32)


def _compute_cell_covariances(moments: FloatArray, parameters: HogParameters) -> list[FloatArray]:
    """Return which orientations and frequencies occur in one cell of time, and which in consecutive cells."""
    filtered = moments @ create_filter_bank(parameters.cell_filter_count)[1:-1]
    cell_count = filtered.shape[1] // parameters.cell_steps
    filtered = filtered[:, : cell_count * parameters.cell_steps]
    cell_moments = np.einsum(
        "mcsf->cmf", filtered.reshape(len(moments), cell_count, parameters.cell_steps, -1)
    )
    bins = _create_orientation_bins(parameters.cell_orientation_count)
    energies = np.maximum(bins @ cell_moments, 0)  # (cells, orientations, filters)
    cells = np.sqrt(energies).reshape(cell_count, -1)
    coarse_cells = np.sqrt(energies[..., ::2] + energies[..., 1::2]).reshape(cell_count, -1)
    transitions = np.hstack([coarse_cells[1:], coarse_cells[:-1]])
    return [_pool_second_order(vectors, parameters.eigenvalue_exponent) for vectors in (cells, transitions)]


def _pool_second_order(vectors: FloatArray, exponent: float) -> FloatArray:
    """Return the upper triangle of a matrix power of the second moments, in which rare notes count too."""
    eigenvalues, eigenvectors = np.linalg.eigh(vectors.T @ vectors)
    matrix = (eigenvectors * np.maximum(eigenvalues, 0) ** exponent) @ eigenvectors.T
    return scale_to_energy(matrix.take(_get_triangle_indices(len(matrix))), 1)


@cache
def _get_triangle_indices(size: int) -> IntArray:
    return np.flatnonzero(np.tri(size).T)
