"""Compute microphone coordinates from GPS points, with any taped distances and a compass bearing.

All measurements enter one weighted least-squares adjustment. Its covariance is split into the errors within
the array, which localization depends on, and a shift and a rotation of the whole map.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pyproj import Geod
from scipy.optimize import OptimizeResult, least_squares

from station.config.schema import MAX_APERTURE_M, MAX_SURVEY_ERROR_M, MIN_MICROPHONES
from station.core.arrays import ComplexArray, FloatArray, IntArray
from station_tools.array_design.point_sheet import SurveyedPoint
from station_tools.array_design.survey import (
    AMBIGUITY_MAX_CHI_SQUARED,
    AMBIGUITY_MIN_DIFFERENCE_M,
    EPSILON,
    MAX_RESIDUAL_SIGMAS,
    MIN_REDUNDANCY,
    RESTART_COUNT,
    RESTART_SEED,
    RIGID_MOTION_DOF,
    DistanceMeasurement,
    Georeference,
    ReferenceBearing,
    SurveyResult,
    is_clockwise,
    validate_microphone_numbers,
)

WGS84 = Geod(ellps="WGS84")
COMPASS_ERROR_DEG = 2.0
MIN_SINGULAR_VALUE = 1 / MAX_APERTURE_M  # of the weighted Jacobian; below it, a coordinate is undetermined
AMBIGUITY_MIN_DIFFERENCE_SIGMAS = 4


@dataclass(frozen=True, kw_only=True)
class _Observations:
    """Positions are east + i north. The residuals are in the order distances, points, bearing."""

    pair_indices: IntArray  # shape (2, distances)
    distances_m: FloatArray
    tape_error_m: float
    point_indices: IntArray
    points_m: ComplexArray
    point_errors_m: FloatArray
    heights_m: FloatArray
    bearing: ReferenceBearing | None

    def compute_residuals(self, coordinates_m: FloatArray) -> FloatArray:
        """Return each residual in standard deviations, for the coordinates x1, y1, x2, y2 and so on."""
        positions_m = coordinates_m[::2] + 1j * coordinates_m[1::2]
        first, second = self.pair_indices
        lengths_m = np.hypot(
            abs(positions_m[first] - positions_m[second]), self.heights_m[first] - self.heights_m[second]
        )
        offsets = (positions_m[self.point_indices] - self.points_m) / self.point_errors_m
        residuals = [(lengths_m - self.distances_m) / self.tape_error_m, offsets.view(float)]
        if self.bearing:
            baseline_m = (
                positions_m[self.bearing.to_microphone - 1] - positions_m[self.bearing.from_microphone - 1]
            )
            angle_deg = np.angle(baseline_m * np.exp(1j * np.radians(self.bearing.degrees - 90)), deg=True)
            residuals.append(np.array([angle_deg / COMPASS_ERROR_DEG]))
        return np.concatenate(residuals)


def solve_point_survey(
    points: Sequence[SurveyedPoint],
    measurements: Sequence[DistanceMeasurement],
    *,
    heights_m: Sequence[float],
    bearing: ReferenceBearing | None,
    clockwise_order: Sequence[int],
    tape_error_m: float,
) -> SurveyResult:
    """Like `solve_survey`, with points for some or all microphones. Its other arguments are then optional."""
    pair_numbers = [(measurement.from_microphone, measurement.to_microphone) for measurement in measurements]
    point_numbers = [point.microphone for point in points]
    validate_microphone_numbers(
        max(point_numbers + [max(pair) for pair in pair_numbers]), len(heights_m), bearing, clockwise_order
    )
    if len(heights_m) < MIN_MICROPHONES:
        raise ValueError(f"has {len(heights_m)} microphones; an array needs {MIN_MICROPHONES} or more")
    point_counts = Counter(point_numbers)
    observations = _Observations(
        pair_indices=np.array(pair_numbers, int).reshape(-1, 2).T - 1,
        distances_m=np.array([measurement.distance_m for measurement in measurements]),
        tape_error_m=tape_error_m,
        point_indices=np.array(point_numbers) - 1,
        points_m=_project_points(points),
        # A receiver's error drifts over minutes, so repeated points count as one.
        point_errors_m=np.array([point.error_m * point_counts[point.microphone] ** 0.5 for point in points]),
        heights_m=np.array(heights_m),
        bearing=bearing,
    )
    solution, *other_solutions = _find_local_minima(observations, clockwise_order)
    singular_values = np.linalg.svd(solution.jac, compute_uv=False)
    if (singular_values > MIN_SINGULAR_VALUE).sum() < len(solution.x):
        raise ValueError(
            "it does not determine every position; add points, distances, or --bearing and --clockwise"
        )
    redundancies = (1 - np.diag(solution.jac @ np.linalg.pinv(solution.jac))).clip(EPSILON)
    standardized_residuals = abs(solution.fun) / np.sqrt(redundancies) * (redundancies > MIN_REDUNDANCY)
    _check_residuals(standardized_residuals, points, measurements)
    distance_rows = slice(0, len(measurements))
    worst_index = (
        int(standardized_residuals[distance_rows].argmax())
        if standardized_residuals[distance_rows].any()
        else None
    )
    worst_residual_m = (
        0.0
        if worst_index is None
        else float(-tape_error_m * solution.fun[worst_index] / redundancies[worst_index])
    )

    # Where a kind of measurement scatters more than was declared, its scatter is used.
    point_rows = slice(len(measurements), len(measurements) + 2 * len(points))
    tape_factor, point_factor = (
        max(1.0, float((solution.fun[rows] ** 2).sum() / max(1.0, redundancies[rows].sum()))) ** 0.5
        for rows in (distance_rows, point_rows)
    )
    observations = replace(
        observations,
        tape_error_m=tape_factor * tape_error_m,
        point_errors_m=point_factor * observations.point_errors_m,
    )
    solution = least_squares(observations.compute_residuals, solution.x)
    positions_m = solution.x.view(complex)
    errors_m, origin_error_m, bearing_error_deg = _split_covariance(solution)
    # Points of one visit share much of their error, which their mean does not reduce.
    origin_error_m = max(origin_error_m, min(point.error_m for point in points))
    if errors_m.max() > MAX_SURVEY_ERROR_M:
        raise ValueError(
            f"its positions have an error of {errors_m.max():.0f} m; give more digits, or add taped distances"
        )
    for other in other_solutions:
        extra_chi_squared = (observations.compute_residuals(other.x) ** 2).sum() - 2 * solution.cost
        tolerance_m = max(AMBIGUITY_MIN_DIFFERENCE_M, AMBIGUITY_MIN_DIFFERENCE_SIGMAS * float(errors_m.max()))
        if (
            extra_chi_squared < AMBIGUITY_MAX_CHI_SQUARED
            and _compute_shape_difference_m(positions_m, other.x.view(complex)) > tolerance_m
        ):
            raise ValueError(
                "its measurements fit two layouts; give --clockwise, or more points or distances"
            )

    centre_m = positions_m.mean()
    longitude, latitude, _ = WGS84.fwd(
        points[0].longitude, points[0].latitude, 90 - np.angle(centre_m, deg=True), abs(centre_m)
    )
    positions_m = positions_m - centre_m
    return SurveyResult(
        microphones_m=np.stack([positions_m.real, positions_m.imag, observations.heights_m], axis=1),
        errors_m=errors_m,
        worst_measurement=None if worst_index is None else measurements[worst_index],
        worst_residual_m=worst_residual_m,
        degrees_of_freedom=round(redundancies[distance_rows].sum()),
        georeference=Georeference(
            latitude=latitude,
            longitude=longitude,
            error_m=origin_error_m,
            bearing_error_deg=bearing_error_deg,
        ),
    )


def _project_points(points: Sequence[SurveyedPoint]) -> ComplexArray:
    """Return true distances and azimuths from the first point, free of UTM's scale and grid north."""
    positions_m = []
    for point in points:
        azimuth_deg, _, distance_m = WGS84.inv(
            points[0].longitude, points[0].latitude, point.longitude, point.latitude
        )
        if not distance_m <= MAX_APERTURE_M:
            raise ValueError(
                f"the points of microphones {points[0].microphone} and {point.microphone} "
                f"are {distance_m:.0f} m apart; check their digits and signs"
            )
        positions_m.append(distance_m * np.exp(1j * np.radians(90 - azimuth_deg)))
    return np.array(positions_m)


def _find_local_minima(observations: _Observations, clockwise_order: Sequence[int]) -> list[OptimizeResult]:
    """Return the solutions from the points and from random layouts that have the right order, best first."""
    rng = np.random.default_rng(RESTART_SEED)
    initial_m = np.full(len(observations.heights_m), observations.points_m.mean())
    initial_m[observations.point_indices] = observations.points_m
    scale_m = observations.distances_m.max(initial=0)
    solutions = []
    for deviation_m in [EPSILON] + [scale_m] * (RESTART_COUNT if scale_m else 0):
        start_m = initial_m.view(float) + rng.normal(0, deviation_m, 2 * len(initial_m))
        solutions.append(least_squares(observations.compute_residuals, start_m))
    best_m = min(solutions, key=lambda solution: solution.cost).x.view(complex)
    for sign in (1, -1):  # distances fit a mirror image equally well
        mirrored_m = best_m.mean() + sign * (best_m - best_m.mean()).conj()
        solutions.append(least_squares(observations.compute_residuals, mirrored_m.view(float)))
    solutions.sort(key=lambda solution: solution.cost)
    if not clockwise_order:
        return solutions
    is_clockwise(solutions[0].x.view(complex), clockwise_order)  # raises if the order is no polygon
    ordered = [solution for solution in solutions if _has_order(solution.x.view(complex), clockwise_order)]
    if not ordered or 2 * (ordered[0].cost - solutions[0].cost) > MAX_RESIDUAL_SIGMAS**2:
        raise ValueError("its points are anticlockwise in the order of --clockwise; check both")
    return ordered


def _has_order(positions_m: ComplexArray, clockwise_order: Sequence[int]) -> bool:
    try:
        return is_clockwise(positions_m, clockwise_order)
    except ValueError:
        return False


def _check_residuals(
    standardized_residuals: FloatArray,
    points: Sequence[SurveyedPoint],
    measurements: Sequence[DistanceMeasurement],
) -> None:
    """Name every measurement that could be the gross error, since several may explain it equally."""
    remedies = [
        f"the distance {measurement.from_microphone} to {measurement.to_microphone}"
        for measurement in measurements
    ]
    remedies += [f"the point of microphone {point.microphone}" for point in points for _ in range(2)]
    remedies.append("--bearing")
    largest = standardized_residuals.max()
    if largest > MAX_RESIDUAL_SIGMAS:
        suspects = dict.fromkeys(
            remedies[index] for index in np.flatnonzero(standardized_residuals > 0.95 * largest)
        )
        raise ValueError(
            f"its measurements are inconsistent; check {', '.join(suspects)}, "
            "or raise --tape-error or --point-error"
        )


def _split_covariance(solution: OptimizeResult) -> tuple[FloatArray, float, float]:
    """Return the error of each microphone within the array, of the centre, and of the rotation in degrees."""
    covariance = np.linalg.inv(solution.jac.T @ solution.jac)
    centred_m = solution.x.view(complex) - solution.x.view(complex).mean()
    rigid_motions = np.stack(
        [motion.view(float) for motion in (centred_m * 0 + 1, centred_m * 0 + 1j, 1j * centred_m)], axis=1
    )
    rigid_fit = np.linalg.pinv(rigid_motions)
    east_m2, north_m2, rotation_rad2 = np.diag(rigid_fit @ covariance @ rigid_fit.T)
    projection = np.eye(len(covariance)) - rigid_motions @ rigid_fit
    variances_m2 = np.diag(projection @ covariance @ projection).reshape(-1, 2).mean(axis=1)
    # The localizer takes the errors as independent, of which a rigid motion would absorb this share too.
    variances_m2 = variances_m2 * len(covariance) / (len(covariance) - RIGID_MOTION_DOF)
    return (
        np.sqrt(variances_m2),
        float(np.sqrt((east_m2 + north_m2) / 2)),
        float(np.degrees(np.sqrt(rotation_rad2))),
    )


def _compute_shape_difference_m(first_m: ComplexArray, second_m: ComplexArray) -> float:
    """Return the largest displacement after the best shift and rotation. A mirror image differs."""
    first_m = first_m - first_m.mean()
    second_m = second_m - second_m.mean()
    rotation = np.exp(1j * np.angle(np.vdot(second_m, first_m)))
    return float(abs(first_m - rotation * second_m).max())
