"""Calibrate an array from claps at known positions: its channel order, its geometry and the temperature."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from station.core.arrays import FloatArray, IntArray
from station.core.events import Temperature
from station.localization.geometry import (
    ZERO_CELSIUS_K,
    ArrayGeometry,
    compute_relative_speed_error,
    compute_speed_of_sound,
)
from station.localization.localizer import LOCALIZER_PARAMETERS
from station.localization.multilateration import solve_positions

FINITE_DIFFERENCE_STEP = 1e-4  # in prior standard deviations


@dataclass(frozen=True, kw_only=True)
class CalibrationParameters:
    """The calibration's priors and thresholds. Tuned empirically. Errors are standard deviations."""

    point_error_m: float = 0.1  # the hands are not exactly above the marker
    min_survey_error_m: float = 0.05
    min_relative_speed_error: float = 1e-3
    propagation_error_m: float = LOCALIZER_PARAMETERS.propagation_error_m  # of a single clap's pseudorange
    point_pseudorange_error_m: float = 2 * LOCALIZER_PARAMETERS.propagation_error_m  # of a point's median
    iteration_count: int = 10  # of Gauss-Newton
    max_reduced_chi_squared: float = 9.0  # above which the claps contradict the survey

    min_swap_cost_ratio: float = 1.5  # by which a swap of two channels must lower their cost
    min_unambiguous_cost_ratio: float = 4.0  # by which a swap must raise it, for their order to be certain

    uninformative_temperature_error_c: float = 30.0  # the prior when the temperature is estimated
    min_temperature_difference_sigmas: float = 2.0  # for the estimate to replace the configured temperature


CALIBRATION_PARAMETERS = CalibrationParameters()


@dataclass(frozen=True, kw_only=True)
class CalibrationPoint:
    """A known position, and the claps that were measured from it."""

    position_m: FloatArray  # (3,)
    pseudoranges_m: FloatArray  # (claps, channels), with zero mean per clap


@dataclass(frozen=True, kw_only=True)
class ChannelOrder:
    """The assignment of channels to microphones. Indices count from 0."""

    channel_indices: IntArray  # (microphones,): the channel that each microphone is connected to
    ambiguous_pairs: list[tuple[int, int]]  # of microphones whose swap fits the claps about as well


@dataclass(frozen=True, kw_only=True)
class GeometryFit:
    """The maximum a posteriori geometry."""

    geometry: ArrayGeometry  # with the posterior's survey error
    speed_factor: float  # the fitted speed of sound over the assumed speed
    reduced_chi_squared: float  # per independent TDOA, including the priors' terms


def estimate_channel_order(
    points: Sequence[CalibrationPoint],
    geometry: ArrayGeometry,
    *,
    parameters: CalibrationParameters = CALIBRATION_PARAMETERS,
) -> ChannelOrder:
    """Minimize the squared pseudorange residuals over the permutations of the channels, by local search."""
    expected_m = geometry.compute_ranges_m(np.array([point.position_m for point in points]))
    expected_m -= expected_m.mean(axis=1, keepdims=True)
    residuals_m = expected_m[:, :, None] - _compute_median_pseudoranges(points)[:, None, :]
    costs_m2 = (residuals_m**2).sum(axis=0)  # (microphones, channels)
    cost_floor_m2 = len(points) * parameters.point_error_m**2
    channel_indices = np.arange(len(costs_m2))
    pairs = list(itertools.combinations(range(len(costs_m2)), 2))
    first, second = np.transpose(pairs)
    while True:
        first_channels = channel_indices[first]
        second_channels = channel_indices[second]
        current_costs_m2 = costs_m2[first, first_channels] + costs_m2[second, second_channels] + cost_floor_m2
        swapped_costs_m2 = costs_m2[first, second_channels] + costs_m2[second, first_channels] + cost_floor_m2
        pair_index = (current_costs_m2 - swapped_costs_m2).argmax()
        if current_costs_m2[pair_index] >= parameters.min_swap_cost_ratio * swapped_costs_m2[pair_index]:
            channel_indices[first[pair_index]] = second_channels[pair_index]
            channel_indices[second[pair_index]] = first_channels[pair_index]
            continue
        # No single swap improves on a rotation of the cables, which each microphone's best channel reveals.
        best_channels = costs_m2.argmin(axis=1)
        is_permutation = len(set(best_channels.tolist())) == len(costs_m2)
        total_cost_m2 = costs_m2[np.arange(len(costs_m2)), channel_indices].sum() + cost_floor_m2
        best_cost_m2 = costs_m2.min(axis=1).sum() + cost_floor_m2
        if not is_permutation or total_cost_m2 < parameters.min_unambiguous_cost_ratio * best_cost_m2:
            break
        channel_indices = best_channels
    is_ambiguous = swapped_costs_m2 < parameters.min_unambiguous_cost_ratio * current_costs_m2
    ambiguous_pairs = list(itertools.compress(pairs, is_ambiguous))
    return ChannelOrder(channel_indices=channel_indices, ambiguous_pairs=ambiguous_pairs)


def fit_geometry(
    points: Sequence[CalibrationPoint],
    geometry: ArrayGeometry,
    temperature: Temperature,
    *,
    parameters: CalibrationParameters = CALIBRATION_PARAMETERS,
) -> GeometryFit:
    """Fit the microphones, the points and the speed of sound jointly, by Gauss-Newton.

    Each unknown has a Gaussian prior at its declared value, and is solved for as a z-score of that prior.
    """
    microphone_count = len(geometry.microphones_m)
    microphone_unknowns = slice(geometry.microphones_m.size)
    point_positions_m = np.array([point.position_m for point in points])
    prior_means = np.r_[geometry.microphones_m.ravel(), point_positions_m.ravel(), 1]
    prior_sigmas = np.full(len(prior_means), parameters.point_error_m)
    prior_sigmas[microphone_unknowns] = max(geometry.survey_error_m, parameters.min_survey_error_m)
    prior_sigmas[-1] = max(compute_relative_speed_error(temperature), parameters.min_relative_speed_error)
    observed_m = _compute_median_pseudoranges(points)
    clock_error_m = geometry.sync_error_s * compute_speed_of_sound(temperature.celsius)
    noise_sigma_m = np.hypot(parameters.point_pseudorange_error_m, clock_error_m)

    def compute_whitened_residuals(z_scores: FloatArray) -> FloatArray:
        """`z_scores` has shape (unknowns,), or (vectors, unknowns) for a row of residuals per vector."""
        unknowns = prior_means + prior_sigmas * z_scores
        batch_shape = z_scores.shape[:-1]
        positions_m = unknowns[..., :-1].reshape(*batch_shape, -1, 3)
        offsets_m = (
            positions_m[..., microphone_count:, None, :] - positions_m[..., None, :microphone_count, :]
        )
        residuals_m = np.sqrt(np.vecdot(offsets_m, offsets_m)) - unknowns[..., -1, None, None] * observed_m
        residuals_m -= residuals_m.mean(axis=-1, keepdims=True)
        return np.concatenate([residuals_m.reshape(*batch_shape, -1) / noise_sigma_m, z_scores], axis=-1)

    z_scores = np.zeros(len(prior_means))
    steps = FINITE_DIFFERENCE_STEP * np.eye(len(prior_means))
    for _ in range(parameters.iteration_count):
        residuals = compute_whitened_residuals(z_scores)
        jacobian = (compute_whitened_residuals(z_scores + steps) - residuals).T / FINITE_DIFFERENCE_STEP
        z_scores -= np.linalg.solve(jacobian.T @ jacobian, jacobian.T @ residuals)

    tdoa_count = len(points) * (microphone_count - 1)
    reduced_chi_squared = float((compute_whitened_residuals(z_scores) ** 2).sum() / tdoa_count)
    posterior_means = prior_means + prior_sigmas * z_scores
    posterior_sigmas = prior_sigmas * np.sqrt(np.diag(np.linalg.inv(jacobian.T @ jacobian)))
    horizontal_errors_m = posterior_sigmas[microphone_unknowns].reshape(-1, 3)[:, :2]
    fitted_geometry = replace(
        geometry,
        microphones_m=posterior_means[microphone_unknowns].reshape(-1, 3),
        survey_error_m=float(np.sqrt(np.mean(horizontal_errors_m**2) * max(1, reduced_chi_squared))),
    )
    return GeometryFit(
        geometry=fitted_geometry,
        speed_factor=float(posterior_means[-1]),
        reduced_chi_squared=reduced_chi_squared,
    )


def estimate_temperature(
    points: Sequence[CalibrationPoint],
    geometry: ArrayGeometry,
    temperature: Temperature,
    *,
    parameters: CalibrationParameters = CALIBRATION_PARAMETERS,
) -> Temperature:
    """Return the temperature of the fitted speed of sound, or `temperature` if they are consistent."""
    uninformative = replace(temperature, error_c=parameters.uninformative_temperature_error_c)
    fit = fit_geometry(points, geometry, uninformative, parameters=parameters)
    celsius = (temperature.celsius + ZERO_CELSIUS_K) * fit.speed_factor**2 - ZERO_CELSIUS_K
    # The speed of sound is only as accurate as the length scale that the survey sets.
    relative_scale_error = max(geometry.survey_error_m, parameters.min_survey_error_m) / geometry.aperture_m
    error_c = 2 * (celsius + ZERO_CELSIUS_K) * relative_scale_error
    tolerance_c = max(temperature.error_c, parameters.min_temperature_difference_sigmas * error_c)
    if abs(celsius - temperature.celsius) <= tolerance_c:
        return temperature
    return Temperature(celsius=celsius, error_c=error_c, source="claps")


def localize_claps(
    point: CalibrationPoint,
    geometry: ArrayGeometry,
    temperature: Temperature,
    *,
    speed_factor: float = 1.0,
    parameters: CalibrationParameters = CALIBRATION_PARAMETERS,
) -> FloatArray:
    """Return the posterior mean position of each of a point's claps, shape (claps, 3)."""
    pseudoranges_m = speed_factor * point.pseudoranges_m
    errors_m = np.full(pseudoranges_m.shape, parameters.propagation_error_m)
    initial_positions_m = np.tile(point.position_m, (len(pseudoranges_m), 1))
    mixture = solve_positions(geometry, temperature, pseudoranges_m, errors_m, initial_positions_m)
    return mixture.compute_mean_positions()


def _compute_median_pseudoranges(points: Sequence[CalibrationPoint]) -> FloatArray:
    """Return the median over each point's claps, shape (points, channels)."""
    return np.array([np.median(point.pseudoranges_m, axis=0) for point in points])
