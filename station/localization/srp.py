"""Steered response power (SRP) grid search for TDOA candidates.

Each position of a coarse grid is scored by the sum of the pairs' GCC envelopes at its TDOAs. Each envelope is
max-pooled over the lag tolerance, so that no peak falls between grid points. The TDOAs of the best positions
are then refined with no geometric constraint, so that survey and temperature errors do not bias them.

Reference: DiBiase, Silverman and Brandstein (2001), "Robust localization in reverberant rooms", for SRP as a
sum of GCCs. Their weighting is PHAT; here it is that of `station.localization.gcc`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from station.core.arrays import BoolArray, FloatArray, IntArray
from station.core.constants import SAMPLE_RATE_HZ
from station.core.events import Temperature
from station.localization.gcc import GccEnvelopes
from station.localization.geometry import (
    ArrayGeometry,
    compute_relative_speed_error,
    compute_speed_of_sound,
    get_pair_indices,
)
from station.localization.tdoa import (
    compute_channel_peak_ratios,
    estimate_toa_errors,
    find_dominant_toas,
    interpolate_peaks,
    refine_tdoas,
    sample_gcc,
)

HASH_BASE = 257  # of the polynomial hash of a grid point's quantized pseudoranges


@dataclass(frozen=True, kw_only=True)
class SrpParameters:
    """The grid and its search. Tuned on rendered scenes and the real recordings of docs/measurements.md."""

    # The grid: Cartesian in the near field, and polar, uniform in inverse range, beyond it.
    cells_per_aperture: int = 40  # defines the cell, which is the unit of resolution
    points_per_cell: int = 2  # along each horizontal axis, and along each pseudorange after thinning
    near_field_radius_apertures: float = 0.7
    bearing_count: int = 480
    ring_count: int = 24
    min_inverse_range: float = 0.03  # the near field's radius over the outermost ring's
    height_step_cells: int = 2
    max_height_count: int = 12
    lag_bins_per_cell: int = 4  # the resolution of the pooled envelopes

    # The lag tolerance: quantization plus a multiple of the standard deviation of a range difference.
    quantization_error_cells: float = 0.6
    tolerance_sigmas: float = 2.0
    pair_error_factor: float = 1.4  # a pair's error over a channel's: about the square root of 2
    typical_range_difference_apertures: float = 0.5  # which the speed of sound's error scales
    tolerance_margin_samples: int = 4

    # The search.
    max_ranked_point_count: int = 600  # that enter non-maximum suppression
    max_candidate_count: int = 8  # that leave it
    max_shift_tolerances: int = 2  # the largest step of the TDOA refinement
    duplicate_resolution_samples: int = 3  # candidates whose TDOAs are equal at this resolution are merged


SRP_PARAMETERS = SrpParameters()


@dataclass(frozen=True, kw_only=True)
class TdoaCandidates:
    """Alternative TDOA hypotheses for a segment. Arrays have shape (candidates, channels) unless noted."""

    toa_samples: FloatArray  # times of arrival, from an arbitrary origin
    toa_errors_samples: FloatArray  # standard deviations
    peak_ratios: FloatArray  # the peak-to-RMS ratio of each channel's GCC
    correlations: FloatArray  # (candidates, channels, channels): each pair's envelope, from 0 to 1
    grid_positions_m: FloatArray  # (candidates, 3)


class SrpGrid:
    """Source positions that are about uniform in TDOA space: dense near the array and sparse far from it."""

    def __init__(self, geometry: ArrayGeometry, *, parameters: SrpParameters = SRP_PARAMETERS) -> None:
        self._geometry = geometry
        self._parameters = parameters
        self._cell_m = geometry.aperture_m / parameters.cells_per_aperture
        positions_m = _build_grid_positions(geometry, self._cell_m, parameters)
        ranges_m = geometry.compute_ranges_m(positions_m)
        pseudoranges_m = ranges_m - ranges_m.mean(axis=1, keepdims=True)
        grid_indices = _find_distinct_points(pseudoranges_m, self._cell_m / parameters.points_per_cell)
        self._positions_m: FloatArray = positions_m[grid_indices].astype(np.float32)
        self._pseudoranges_m: FloatArray = pseudoranges_m[grid_indices].astype(np.float32)
        self._pairs = get_pair_indices(len(geometry.microphones_m))
        self._lag_bin_indices = np.empty((len(self._pairs[0]), len(grid_indices)), np.uint16)
        for pair_indices, first, second in zip(self._lag_bin_indices, *self._pairs, strict=True):
            lags_cells = (self._pseudoranges_m[:, first] - self._pseudoranges_m[:, second]) / self._cell_m
            pair_indices[:] = np.rint(
                (lags_cells + parameters.cells_per_aperture) * parameters.lag_bins_per_cell
            )

    def compute_lag_tolerance_samples(self, temperature: Temperature) -> int:
        """Return how far a true TDOA may lie from that of the nearest grid point."""
        parameters = self._parameters
        pair_error_m = parameters.pair_error_factor * self._geometry.channel_error_m
        speed_error_m = (
            parameters.typical_range_difference_apertures
            * compute_relative_speed_error(temperature)
            * self._geometry.aperture_m
        )
        sigma_m = np.hypot(pair_error_m, speed_error_m)
        quantization_error_m = parameters.quantization_error_cells * self._cell_m
        tolerance_m = quantization_error_m + parameters.tolerance_sigmas * sigma_m
        tolerance_s = tolerance_m / compute_speed_of_sound(temperature.celsius)
        return int(tolerance_s * SAMPLE_RATE_HZ) + parameters.tolerance_margin_samples

    def compute_max_lag_samples(self, temperature: Temperature) -> int:
        """Return the largest lag that the search and the refinement read."""
        max_tdoa_s = self._geometry.aperture_m / compute_speed_of_sound(temperature.celsius)
        tolerance_samples = self.compute_lag_tolerance_samples(temperature)
        margin_samples = (1 + self._parameters.max_shift_tolerances) * tolerance_samples
        return int(max_tdoa_s * SAMPLE_RATE_HZ) + margin_samples

    def find_tdoa_candidates(self, envelopes: GccEnvelopes, temperature: Temperature) -> TdoaCandidates:
        """Return the refined TDOAs of the SRP's highest peaks, in no order of merit.

        Args:
            envelopes: With the lags of `compute_max_lag_samples`.
        """
        gcc = envelopes.peak_to_rms_ratio
        samples_per_m = SAMPLE_RATE_HZ / compute_speed_of_sound(temperature.celsius)
        tolerance_samples = self.compute_lag_tolerance_samples(temperature)
        max_shift_samples = self._parameters.max_shift_tolerances * tolerance_samples

        response = self._compute_steered_response(gcc, tolerance_samples, samples_per_m)
        grid_indices = self._suppress_non_maxima(response, tolerance_samples / samples_per_m)
        positions_m = self._positions_m[grid_indices]
        grid_toa_samples = np.rint(self._pseudoranges_m[grid_indices] * samples_per_m).astype(int)
        refined = refine_tdoas(gcc, grid_toa_samples, max_shift_samples)
        toa_samples = refined.toa_samples
        objectives = refined.objectives

        dominant_toas = find_dominant_toas(gcc)
        if (
            dominant_toas is not None
            and np.ptp(toa_samples - dominant_toas, axis=1).min() > tolerance_samples
        ):
            # No grid point is near these TDOAs, so the array probably differs from its config.
            off_grid = refine_tdoas(gcc, dominant_toas[None], max_shift_samples)
            is_used = np.ones(off_grid.toa_samples.shape, bool)
            nearest_m = self.find_nearest_positions(off_grid.toa_samples / samples_per_m, is_used)
            toa_samples = np.concatenate([toa_samples, off_grid.toa_samples])
            objectives = np.concatenate([objectives, off_grid.objectives])
            positions_m = np.concatenate([positions_m, nearest_m])

        distinct_indices = _find_distinct_candidates(toa_samples, self._parameters)
        toa_samples = toa_samples[distinct_indices]
        peak_ratios = compute_channel_peak_ratios(gcc, toa_samples)
        return TdoaCandidates(
            toa_samples=interpolate_peaks(gcc, toa_samples),
            toa_errors_samples=estimate_toa_errors(objectives[distinct_indices], peak_ratios),
            peak_ratios=peak_ratios,
            correlations=sample_gcc(envelopes.correlation, toa_samples),
            grid_positions_m=positions_m[distinct_indices],
        )

    def find_nearest_positions(self, pseudoranges_m: FloatArray, is_used: BoolArray) -> FloatArray:
        """Return the grid position that best fits each row of pseudoranges, shape (rows, 3).

        Args:
            pseudoranges_m: Shape (rows, microphones).
            is_used: Mask of the channels to fit, of the same shape.
        """
        grid_m, squared_grid_m2 = self._transposed_pseudoranges
        grid_indices = []
        for row_m, mask in zip(pseudoranges_m, is_used, strict=True):
            # The variance of the residuals over the used channels, expanded into matrix-vector products.
            weights = (mask / mask.sum()).astype(np.float32)
            weighted_m = (weights * (row_m - weights @ row_m)).astype(np.float32)
            variances_m2 = weights @ squared_grid_m2 - (weights @ grid_m) ** 2 - 2 * weighted_m @ grid_m
            grid_indices.append(variances_m2.argmin())
        return self._positions_m[grid_indices]

    @cached_property
    def _transposed_pseudoranges(self) -> tuple[FloatArray, FloatArray]:
        """The pseudoranges and their squares, shape (microphones, points), which BLAS reduces faster."""
        pseudoranges_m = np.ascontiguousarray(self._pseudoranges_m.T)
        return pseudoranges_m, np.square(pseudoranges_m)

    def _compute_steered_response(
        self, gcc: FloatArray, tolerance_samples: int, samples_per_m: float
    ) -> FloatArray:
        """Return the sum over pairs of the max-pooled envelopes, shape (points,)."""
        lag_bin_count = 2 * self._parameters.cells_per_aperture * self._parameters.lag_bins_per_cell + 1
        lags_m = np.linspace(-1, 1, lag_bin_count) * self._geometry.aperture_m
        window_starts = np.rint(lags_m * samples_per_m).astype(int) + gcc.shape[-1] // 2 - tolerance_samples
        window_edges = np.stack([window_starts, window_starts + 2 * tolerance_samples + 1], axis=1).ravel()
        pooled_gcc = np.maximum.reduceat(gcc[self._pairs], window_edges, axis=1)[:, ::2].copy()
        response = np.zeros(len(self._positions_m), np.float32)
        for pair_gcc, lag_bin_indices in zip(pooled_gcc, self._lag_bin_indices, strict=True):
            response += pair_gcc.take(lag_bin_indices, mode="clip")  # twice as fast as checking the bounds
        return response

    def _suppress_non_maxima(self, response: FloatArray, min_separation_m: float) -> IntArray:
        """Return the indices of the best points, which differ by `min_separation_m` in a range difference."""
        ranked_count = min(self._parameters.max_ranked_point_count, len(response))
        grid_indices = np.argpartition(response, -ranked_count)[-ranked_count:]
        grid_indices = grid_indices[np.argsort(-response[grid_indices], kind="stable")]
        pseudoranges_m = self._pseudoranges_m[grid_indices].T.copy()
        is_eligible = np.ones(ranked_count, bool)
        selected_ranks: list[int] = []
        while is_eligible.any() and len(selected_ranks) < self._parameters.max_candidate_count:
            rank = int(is_eligible.argmax())
            selected_ranks.append(rank)
            differences_m = pseudoranges_m - pseudoranges_m[:, rank, None]
            is_eligible &= differences_m.max(axis=0) - differences_m.min(axis=0) > min_separation_m
        return grid_indices[selected_ranks]


def _build_grid_positions(geometry: ArrayGeometry, cell_m: float, parameters: SrpParameters) -> FloatArray:
    """Return the grid before thinning, shape (points, 3). Horizontal points are built as x + iy."""
    radius_m = parameters.near_field_radius_apertures * geometry.aperture_m
    axis_m = np.arange(-radius_m, radius_m, cell_m / parameters.points_per_cell)
    square_m = (axis_m[:, None] + 1j * axis_m).ravel()
    near_field_m = square_m[np.abs(square_m) < radius_m]
    directions = np.exp(2j * np.pi * np.arange(parameters.bearing_count) / parameters.bearing_count)
    ring_radii_m = radius_m / np.linspace(1, parameters.min_inverse_range, parameters.ring_count)
    far_field_m = (ring_radii_m[:, None] * directions).ravel()
    horizontal_m = np.concatenate([near_field_m, far_field_m]) + complex(*geometry.centre_m[:2])

    min_height_m, max_height_m = geometry.heights_m
    height_count = int((max_height_m - min_height_m) / (parameters.height_step_cells * cell_m)) + 2
    heights_m = np.linspace(min_height_m, max_height_m, min(parameters.max_height_count, height_count))
    coordinates_m = np.broadcast_arrays(horizontal_m.real[:, None], horizontal_m.imag[:, None], heights_m)
    return np.stack(coordinates_m, axis=-1).reshape(-1, 3)


def _find_distinct_points(pseudoranges_m: FloatArray, resolution_m: float) -> IntArray:
    """Return the index of the first point with each set of quantized pseudoranges."""
    quantized = np.rint(pseudoranges_m / resolution_m).astype(np.int64)
    # The hash may overflow; a collision would only thin the grid.
    hashes: IntArray = quantized @ HASH_BASE ** np.arange(pseudoranges_m.shape[1])
    return np.unique(hashes, return_index=True)[1]


def _find_distinct_candidates(toa_samples: IntArray, parameters: SrpParameters) -> list[int]:
    """Return the index of the first candidate with each set of quantized TDOAs."""
    quantized = (toa_samples - toa_samples[:, :1]) // parameters.duplicate_resolution_samples
    keys = [tuple(tdoas) for tdoas in quantized.tolist()]
    return [keys.index(key) for key in sorted(set(keys))]
