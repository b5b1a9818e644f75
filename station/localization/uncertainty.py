"""Summarize a position mixture, through weighted posterior samples, as a position, a bearing and errors.

Reference: Comaniciu and Meer (2002), "Mean shift: a robust approach toward feature space analysis".
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from station.core.arrays import FloatArray
from station.core.events import Bearing, Ellipse, Position
from station.localization.geometry import ArrayGeometry
from station.localization.multilateration import PositionMixture

CONFIDENCE_LEVEL = 0.9  # of every error that the event schema publishes
CHOLESKY_JITTER_M2 = 1e-8
MOMENT_JITTER_M2 = 1e-10
GOLDEN_ANGLE_HALF_TURNS = 3 - 5**0.5
MILLIMETRE_DIGITS = 3
MEAN_SHIFT_TOLERANCE_M = 0.001


@dataclass(frozen=True, kw_only=True)
class UncertaintyParameters:
    """Sampling and mean shift. Tuned on rendered scenes and the real recordings of docs/measurements.md."""

    samples_per_component: int = 48
    min_relative_weight: float = 1e-3  # of the largest, for a component to be sampled
    min_bandwidth_m: float = 1.2  # of the mean shift's Gaussian kernel; nearer modes merge
    bandwidth_apertures: float = 0.06  # applies if it is the larger
    mean_shift_iteration_count: int = 8
    # Of the span of heights_m, above which the height counts as assumed. A uniform prior alone gives 0.45.
    max_height_error_fraction: float = 0.25


UNCERTAINTY_PARAMETERS = UncertaintyParameters()


@dataclass(frozen=True, kw_only=True)
class PosteriorSamples:
    """Weighted samples of the source position."""

    positions_m: FloatArray  # (samples, 3)
    weights: FloatArray  # (samples,), with a sum of 1

    @classmethod
    def from_mixture(
        cls,
        mixture: PositionMixture,
        component_weights: FloatArray,
        *,
        parameters: UncertaintyParameters = UNCERTAINTY_PARAMETERS,
    ) -> Self:
        """Sample each component deterministically. `component_weights` has shape (hypotheses, layers)."""
        is_sampled = component_weights > parameters.min_relative_weight * component_weights.max()
        cholesky_factors = np.linalg.cholesky(
            mixture.covariances[is_sampled] + CHOLESKY_JITTER_M2 * np.eye(3)
        )
        standard_samples = _get_standard_normal_samples(parameters.samples_per_component)
        offsets_m = standard_samples @ cholesky_factors.swapaxes(-1, -2)
        positions_m = mixture.positions_m[is_sampled][:, None] + offsets_m
        weights = np.repeat(component_weights[is_sampled], parameters.samples_per_component)
        return cls(positions_m=positions_m.reshape(-1, 3), weights=weights / weights.sum())

    def find_mode(
        self,
        initial_position_m: FloatArray,
        geometry: ArrayGeometry,
        *,
        parameters: UncertaintyParameters = UNCERTAINTY_PARAMETERS,
    ) -> FloatArray:
        """Return the nearest horizontal mode, by mean shift. The posterior mean may lie between two modes."""
        bandwidth_m = max(parameters.min_bandwidth_m, parameters.bandwidth_apertures * geometry.aperture_m)
        east_m, north_m, _ = np.ascontiguousarray(self.positions_m.T)
        mode_m = initial_position_m
        for _ in range(parameters.mean_shift_iteration_count):
            exponents = ((east_m - mode_m[0]) ** 2 + (north_m - mode_m[1]) ** 2) / (2 * bandwidth_m**2)
            kernel_weights = self.weights * np.exp(exponents.min() - exponents)
            previous_m = mode_m
            mode_m = kernel_weights @ self.positions_m / kernel_weights.sum()
            if math.dist(mode_m, previous_m) < MEAN_SHIFT_TOLERANCE_M:
                break
        return mode_m

    def compute_weighted_quantile(self, values: FloatArray) -> float:
        """Return the quantile at CONFIDENCE_LEVEL of a value per sample."""
        order = np.argsort(values)
        rank = np.searchsorted(np.cumsum(self.weights[order]), CONFIDENCE_LEVEL)
        return float(values[order[rank]])

    def summarize_position(
        self,
        estimate_m: FloatArray,
        geometry: ArrayGeometry,
        *,
        parameters: UncertaintyParameters = UNCERTAINTY_PARAMETERS,
    ) -> Position:
        """Return `estimate_m` with the radius, ellipse and height interval that hold 90% of the posterior."""
        offsets_m = self.positions_m - estimate_m
        horizontal_offsets_m = offsets_m[:, :2]
        horizontal_error_m = self.compute_weighted_quantile(np.hypot(*horizontal_offsets_m.T))
        height_error_m = self.compute_weighted_quantile(np.abs(offsets_m[:, 2]))
        x_m, y_m, z_m = (round(float(coordinate_m), MILLIMETRE_DIGITS) for coordinate_m in estimate_m)
        min_height_m, max_height_m = geometry.heights_m
        max_height_error_m = parameters.max_height_error_fraction * (max_height_m - min_height_m)
        return Position(
            x=x_m,
            y=y_m,
            z=z_m,
            error_m=_round_up(horizontal_error_m, MILLIMETRE_DIGITS),
            ellipse=self._fit_ellipse(horizontal_offsets_m),
            height_error_m=_round_up(height_error_m, MILLIMETRE_DIGITS),
            height_assumed=bool(
                height_error_m > max_height_error_m or not min_height_m <= z_m <= max_height_m
            ),
        )

    def summarize_bearing(self, estimate_m: FloatArray, geometry: ArrayGeometry) -> Bearing:
        """Return the bearing of `estimate_m` with the half-angle that holds 90% of the posterior."""
        east_m, north_m, _ = estimate_m - geometry.centre_m
        offsets_m = self.positions_m - geometry.centre_m
        # The argument of north + i east is the bearing.
        sample_directions = offsets_m[:, 1] + 1j * offsets_m[:, 0]
        deviations_deg = np.angle(sample_directions * complex(north_m, -east_m), deg=True)
        error_deg = self.compute_weighted_quantile(np.abs(deviations_deg))
        bearing_deg = round(math.degrees(math.atan2(east_m, north_m)), 1) % 360
        return Bearing(degrees=round(bearing_deg, 1), error_deg=_round_up(error_deg, 1))

    def _fit_ellipse(self, offsets_m: FloatArray) -> Ellipse:
        """Scale the second moments of offsets (samples, 2) by a quantile of their Mahalanobis distances."""
        moments_m2 = (offsets_m.T * self.weights) @ offsets_m + MOMENT_JITTER_M2 * np.eye(2)
        variances_m2, axes = np.linalg.eigh(moments_m2)
        squared_distances = ((offsets_m @ axes) ** 2 / variances_m2).sum(axis=1)
        minor_m, major_m = np.sqrt(variances_m2 * self.compute_weighted_quantile(squared_distances))
        return Ellipse(
            major_m=_round_up(major_m, MILLIMETRE_DIGITS),
            minor_m=_round_up(minor_m, MILLIMETRE_DIGITS),
            azimuth_deg=round(math.degrees(math.atan2(*axes[:, 1]))) % 180,
        )


def _round_up(value: float, digit_count: int) -> float:
    scale: int = 10**digit_count
    return math.ceil(value * scale) / scale


@cache
def _get_standard_normal_samples(count: int) -> FloatArray:
    """Return low-discrepancy samples of the 3D standard normal distribution, shape (count, 3).

    x and y lie on a golden-angle spiral with Rayleigh radii. z is the Box-Muller transform of Weyl sequences.
    """
    indices = np.arange(count) + 0.5
    radii = np.sqrt(-2 * np.log(1 - indices / count))
    angles_rad = indices * np.pi * GOLDEN_ANGLE_HALF_TURNS
    heights = np.sqrt(-2 * np.log(indices * 2**0.5 % 1)) * np.cos(2 * np.pi * indices * 3**0.5)
    return np.stack([radii * np.cos(angles_rad), radii * np.sin(angles_rad), heights / heights.std()], axis=1)
