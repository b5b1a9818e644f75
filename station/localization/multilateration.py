"""TDOA multilateration by Gauss-Newton, with a Gaussian sum over height layers.

Four microphones leave no redundancy, and a planar array barely separates height from range. So the allowed
heights are divided into layers, the maximum a posteriori position is solved with each layer as a Gaussian
prior, and the posterior is the mixture of the layers' Laplace approximations. The mixture weights use a
Student-t likelihood, which tolerates errors larger than declared.

A pseudorange is a time of arrival times the speed of sound: the range plus an unknown common offset.

References: Foy (1976), "Position-location solutions by Taylor-series estimation"; Sorenson and Alspach
(1971), "Recursive Bayesian estimation using Gaussian sums".
"""

from dataclasses import dataclass

import numpy as np

from station.core.arrays import FloatArray
from station.core.events import Temperature
from station.localization.geometry import ArrayGeometry, compute_relative_speed_error, compute_speed_of_sound

UNKNOWN_COUNT = 3  # x, y and the common offset; the height is constrained by its prior
RANGE_EPSILON_M = 1e-6
STEP_EPSILON_M = 1e-12


@dataclass(frozen=True, kw_only=True)
class MultilaterationParameters:
    """The solver and its priors. Tuned on rendered scenes and the real recordings of docs/measurements.md."""

    # The height prior.
    layer_count: int = 8
    min_height_span_m: float = 0.01  # applies if the limits of heights_m are equal
    layer_sigma_thicknesses: float = 0.6  # the standard deviation of a layer's prior
    top_layer_weight: float = 0.3  # relative to the bottom layer's: few birds perch at the upper limit

    # The range prior: (1 + (range to the nearest microphone / scale) ** 2) ** -exponent.
    range_prior_scale_m: float = 15.0  # few detected songs are much farther
    range_prior_exponent: float = 1.5
    horizontal_sigma_factor: float = 4.0  # times the larger of that scale and the aperture; regularizes x, y

    # The likelihood.
    student_t_dof: float = 4.0
    max_pseudorange_error_apertures: float = 0.5  # replaces the infinite error of an unused channel

    # Gauss-Newton.
    max_iteration_count: int = 12
    max_step_range_fraction: float = 0.4  # of the mean range, beyond which the linearization fails
    convergence_tolerance_m: float = 0.002


MULTILATERATION_PARAMETERS = MultilaterationParameters()


@dataclass(frozen=True, kw_only=True)
class PositionMixture:
    """A Gaussian mixture over the source position, with a component per TDOA hypothesis and height layer."""

    positions_m: FloatArray  # (hypotheses, layers, 3)
    covariances: FloatArray  # (hypotheses, layers, 3, 3), in square metres
    log_weights: FloatArray  # (hypotheses, layers), not normalized
    chi_squared: FloatArray  # (hypotheses, layers), including the Gaussian prior's term

    def compute_mean_positions(self) -> FloatArray:
        """Return each hypothesis's posterior mean over its layers, shape (hypotheses, 3)."""
        weights = np.exp(self.log_weights - self.log_weights.max(axis=1, keepdims=True))
        return np.asarray(np.average(self.positions_m, axis=1, weights=weights[..., None] * np.ones(3)))


@dataclass(frozen=True, kw_only=True)
class _LayerPriors:
    means_m: FloatArray  # (layers, 3)
    precisions: FloatArray  # (3,): the inverse variances of x, y and z


@dataclass(frozen=True, kw_only=True)
class _NoiseModel:
    """The pseudoranges' Gaussian noise, with their common offset marginalized out."""

    precision: FloatArray  # (hypotheses, 1, microphones, microphones); a common offset is in its null space
    log_determinant: FloatArray  # (hypotheses, 1): the covariance's, plus the marginalization's term


def solve_positions(
    geometry: ArrayGeometry,
    temperature: Temperature,
    pseudoranges_m: FloatArray,
    errors_m: FloatArray,
    initial_positions_m: FloatArray,
    *,
    parameters: MultilaterationParameters = MULTILATERATION_PARAMETERS,
) -> PositionMixture:
    """Return the posterior of the source position under each TDOA hypothesis.

    Args:
        pseudoranges_m: Shape (hypotheses, microphones).
        errors_m: Their standard deviations, of the same shape. An infinite error omits a microphone.
        initial_positions_m: Shape (hypotheses, 3). Each layer replaces the height with its prior mean.
    """
    priors = _build_layer_priors(geometry, parameters)
    noise = _build_noise_model(geometry, temperature, pseudoranges_m, errors_m, parameters)
    positions_m, covariances = _run_gauss_newton(
        geometry, pseudoranges_m, initial_positions_m, noise, priors, parameters
    )

    ranges_m = geometry.compute_ranges_m(positions_m)
    residuals_m = (pseudoranges_m[:, None] - ranges_m)[..., None]
    chi_squared = (residuals_m.swapaxes(-1, -2) @ noise.precision @ residuals_m)[..., 0, 0].clip(0)
    chi_squared += (priors.precisions * (positions_m - priors.means_m) ** 2).sum(axis=-1)

    student_t_dof = parameters.student_t_dof
    log_likelihoods = (
        -(student_t_dof + pseudoranges_m.shape[1] - 1) / 2 * np.log1p(chi_squared / student_t_dof)
    )
    log_volumes = (np.linalg.slogdet(covariances)[1] - noise.log_determinant) / 2

    # A poor fit shows that the errors were larger than declared.
    degrees_of_freedom = np.isfinite(errors_m).sum(axis=1, keepdims=True) - UNKNOWN_COUNT
    variance_inflation = np.maximum(1, (student_t_dof + chi_squared) / (student_t_dof + degrees_of_freedom))
    return PositionMixture(
        positions_m=positions_m,
        covariances=covariances * variance_inflation[..., None, None],
        log_weights=log_likelihoods + _compute_log_priors(ranges_m, parameters) + log_volumes,
        chi_squared=chi_squared,
    )


def _build_layer_priors(geometry: ArrayGeometry, parameters: MultilaterationParameters) -> _LayerPriors:
    min_height_m, max_height_m = geometry.heights_m
    thickness_m = max(max_height_m - min_height_m, parameters.min_height_span_m) / parameters.layer_count
    means_m = np.tile(geometry.centre_m, (parameters.layer_count, 1))
    means_m[:, 2] = min_height_m + thickness_m * (np.arange(parameters.layer_count) + 0.5)
    horizontal_scale_m = max(parameters.range_prior_scale_m, geometry.aperture_m)
    horizontal_sigma_m = parameters.horizontal_sigma_factor * horizontal_scale_m
    vertical_sigma_m = parameters.layer_sigma_thicknesses * thickness_m
    sigmas_m = np.array([horizontal_sigma_m, horizontal_sigma_m, vertical_sigma_m])
    return _LayerPriors(means_m=means_m, precisions=sigmas_m**-2.0)


def _build_noise_model(
    geometry: ArrayGeometry,
    temperature: Temperature,
    pseudoranges_m: FloatArray,
    errors_m: FloatArray,
    parameters: MultilaterationParameters,
) -> _NoiseModel:
    """Combine the independent TOA, survey and clock errors with the correlated errors of the air."""
    max_error_m = parameters.max_pseudorange_error_apertures * geometry.aperture_m
    variances_m2 = np.minimum(errors_m, max_error_m) ** 2 + geometry.channel_error_m**2
    # Wind shortens the pseudoranges of the downwind microphones.
    wind_errors_m = (geometry.microphones_m - geometry.centre_m)[:, :2] * geometry.wind_m_s
    wind_errors_m /= compute_speed_of_sound(temperature.celsius)
    covariance = np.eye(pseudoranges_m.shape[1]) * variances_m2[:, None] + wind_errors_m @ wind_errors_m.T
    # A temperature error scales all pseudoranges by the same factor.
    centred_m = pseudoranges_m - pseudoranges_m.mean(axis=1, keepdims=True)
    covariance += (
        compute_relative_speed_error(temperature) ** 2 * centred_m[:, :, None] * centred_m[:, None, :]
    )

    precision = np.linalg.inv(covariance)
    row_sums = precision.sum(axis=2)
    offset_precision = row_sums.sum(axis=1)
    precision -= row_sums[:, :, None] * row_sums[:, None, :] / offset_precision[:, None, None]
    log_determinant = np.linalg.slogdet(covariance)[1] + np.log(offset_precision)
    return _NoiseModel(precision=precision[:, None], log_determinant=log_determinant[:, None])


def _run_gauss_newton(
    geometry: ArrayGeometry,
    pseudoranges_m: FloatArray,
    initial_positions_m: FloatArray,
    noise: _NoiseModel,
    priors: _LayerPriors,
    parameters: MultilaterationParameters,
) -> tuple[FloatArray, FloatArray]:
    """Return the maximum a posteriori positions (hypotheses, layers, 3) and their covariances."""
    positions_m = np.repeat(initial_positions_m[:, None], parameters.layer_count, axis=1).astype(float)
    positions_m[..., 2] = priors.means_m[:, 2]
    prior_precision = np.diag(priors.precisions)
    max_step_factor = parameters.max_step_range_fraction / len(geometry.microphones_m)
    hessians = np.empty((*positions_m.shape, 3))
    active = np.arange(len(positions_m))  # the hypotheses that have not converged
    for _ in range(parameters.max_iteration_count):
        active_m = positions_m[active]
        offsets_m = active_m[..., None, :] - geometry.microphones_m
        ranges_m = np.sqrt(np.einsum("...k,...k", offsets_m, offsets_m))[..., None] + RANGE_EPSILON_M
        jacobian = offsets_m / ranges_m
        weighted_jacobian = jacobian.swapaxes(-1, -2) @ noise.precision[active]
        active_hessians = weighted_jacobian @ jacobian + prior_precision
        likelihood_gradient = weighted_jacobian @ (pseudoranges_m[active, None, :, None] - ranges_m)
        prior_gradient = (priors.precisions * (priors.means_m - active_m))[..., None]
        steps_m = np.linalg.solve(active_hessians, likelihood_gradient + prior_gradient)[..., 0]
        step_lengths_m = np.sqrt(np.einsum("...k,...k", steps_m, steps_m))[..., None] + STEP_EPSILON_M
        max_step_lengths_m = max_step_factor * ranges_m.sum(axis=-2)
        positions_m[active] = active_m + steps_m * np.minimum(1, max_step_lengths_m / step_lengths_m)
        hessians[active] = active_hessians
        active = active[step_lengths_m.max(axis=(1, 2)) >= parameters.convergence_tolerance_m]
        if not len(active):
            break
    return positions_m, np.linalg.inv(hessians)


def _compute_log_priors(ranges_m: FloatArray, parameters: MultilaterationParameters) -> FloatArray:
    """Return each component's log prior from its layer and its ranges (hypotheses, layers, microphones)."""
    layer_weights = np.linspace(1, parameters.top_layer_weight, parameters.layer_count)
    relative_ranges = ranges_m.min(axis=-1) / parameters.range_prior_scale_m
    return np.asarray(np.log(layer_weights) - parameters.range_prior_exponent * np.log1p(relative_ranges**2))
