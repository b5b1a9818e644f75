"""Compute microphone coordinates from tape distances, heights and one compass bearing.

This is a free-network least-squares adjustment: the distances determine the horizontal shape, the
bearing its rotation, and the clockwise order its reflection. Microphones are numbered from 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, least_squares
from scipy.sparse.csgraph import shortest_path

from station.core.arrays import ComplexArray, FloatArray, IntArray
from station.localization.geodesy import DEGREE_DIGITS

RIGID_MOTION_DOF = 3  # two translations and a rotation, which distances cannot determine
RANK_TOLERANCE = 1e-3  # on the singular values of the Jacobian
PSEUDOINVERSE_RCOND = 1e-4

RESTART_SEED = 1
RESTART_COUNT = 30
RESTART_DEVIATION = 0.5  # of each initial coordinate, in mean distances

# A second minimum makes the survey ambiguous if a distance differs by more than both of these ...
AMBIGUITY_MIN_DIFFERENCE_M = 0.3
AMBIGUITY_MIN_DIFFERENCE_SIGMAS = 10
AMBIGUITY_MAX_CHI_SQUARED = 9  # ... and its chi-squared exceeds the best by less than this.

MAX_RESIDUAL_SIGMAS = 5.0  # a larger residual deviation, in tape errors, indicates a gross error
MIN_REDUNDANCY = 1e-3  # below this, the other measurements do not check a measurement
WINDING_TOLERANCE_RAD = 0.01
EPSILON = 1e-6
ORIGIN_DESCRIPTION = "[0, 0] is the mean position of the microphones, +x is east and +y is true north"


@dataclass(frozen=True, kw_only=True)
class DistanceMeasurement:
    """The straight-line distance between two microphone capsules."""

    from_microphone: int
    to_microphone: int
    distance_m: float


@dataclass(frozen=True, kw_only=True)
class ReferenceBearing:
    """The direction from one microphone to another, clockwise from true north."""

    from_microphone: int
    to_microphone: int
    degrees: float


@dataclass(frozen=True, kw_only=True)
class Georeference:
    """Where the array is on Earth. The errors are standard deviations that shift or rotate the whole map."""

    latitude: float
    longitude: float
    error_m: float
    bearing_error_deg: float


@dataclass(frozen=True, kw_only=True)
class SurveyResult:
    """The adjusted coordinates, their errors, and the measurement that fits worst."""

    microphones_m: FloatArray  # shape (microphones, 3), horizontally centred on the origin
    errors_m: FloatArray  # standard deviation of each microphone's horizontal coordinates within the array
    worst_measurement: DistanceMeasurement | None  # by standardized residual; None without redundancy
    worst_residual_m: float  # that measurement minus the distance that the others predict
    degrees_of_freedom: int  # with 1, an error cannot be attributed to a measurement
    georeference: Georeference | None = None

    def format_settings(self) -> dict[str, Any]:
        """Return the config section that describes this array."""
        array: dict[str, Any] = {
            "microphones": (self.microphones_m.round(3) + 0.0).tolist(),
            "survey_error_m": round(float(self.errors_m.max()), 3),
        }
        if self.georeference:
            array["origin"] = {
                "latitude": round(self.georeference.latitude, DEGREE_DIGITS),
                "longitude": round(self.georeference.longitude, DEGREE_DIGITS),
                "bearing_deg": 0,
            }
        return {"array": array}

    def format_diagnostics(self) -> dict[str, Any]:
        """Return the errors and the worst measurement, as `station-tools survey` prints them."""
        worst_record = None
        if self.worst_measurement is not None:
            worst_record = {
                "from": self.worst_measurement.from_microphone,
                "to": self.worst_measurement.to_microphone,
                "off_m": round(self.worst_residual_m, 3),
            }
        diagnostics: dict[str, Any] = {
            "errors_m": self.errors_m.round(3).tolist(),
            "fits_worst": worst_record,
            "origin": ORIGIN_DESCRIPTION,
        }
        if self.georeference:
            diagnostics["origin_error_m"] = round(self.georeference.error_m, 3)
            diagnostics["bearing_error_deg"] = round(self.georeference.bearing_error_deg, 2)
        return diagnostics


def solve_survey(
    measurements: Sequence[DistanceMeasurement],
    *,
    heights_m: Sequence[float],
    bearing: ReferenceBearing,
    clockwise_order: Sequence[int],
    tape_error_m: float,
) -> SurveyResult:
    """Adjust the horizontal coordinates to the measured distances.

    Args:
        heights_m: Of each microphone, above a common level.
        clockwise_order: Three or more outer microphones, clockwise as seen from above.
        tape_error_m: The standard deviation of a distance.

    Raises:
        ValueError: If the measurements are inconsistent or do not determine one shape. The message
            gives the remedy.
    """
    microphone_count = max(
        max(measurement.from_microphone, measurement.to_microphone) for measurement in measurements
    )
    validate_microphone_numbers(microphone_count, len(heights_m), bearing, clockwise_order)
    solution, *other_solutions = _find_local_minima(measurements, np.array(heights_m))
    unknown_count = 2 * len(heights_m) - RIGID_MOTION_DOF
    if np.linalg.matrix_rank(solution.jac, RANK_TOLERANCE) < unknown_count:
        raise ValueError("its distances do not determine a rigid shape; measure the diagonals too")

    degrees_of_freedom = len(measurements) - unknown_count
    residual_deviation_m = (2 * solution.cost / degrees_of_freedom) ** 0.5 if degrees_of_freedom else 0
    sigma_m = max(tape_error_m, residual_deviation_m)
    if any(_is_ambiguous(solution, other_solution, sigma_m) for other_solution in other_solutions):
        raise ValueError("its distances fit two different shapes; measure more pairs of microphones")

    # The redundancy numbers, 1 minus the leverages, tell how well the others check each measurement.
    pseudoinverse = np.linalg.pinv(solution.jac, PSEUDOINVERSE_RCOND)
    redundancies = 1 - np.diag(solution.jac @ pseudoinverse)
    standardized_residuals = np.abs(solution.fun) / np.sqrt(redundancies.clip(EPSILON))
    worst_index = int((standardized_residuals * (redundancies > MIN_REDUNDANCY)).argmax())
    worst = measurements[worst_index]
    worst_residual_m = 0.0
    if degrees_of_freedom:
        worst_residual_m = float(-solution.fun[worst_index] / redundancies[worst_index])
    if sigma_m > MAX_RESIDUAL_SIGMAS * tape_error_m:
        suspect = "all distances"
        if degrees_of_freedom > 1:
            suspect = f"{worst.from_microphone} to {worst.to_microphone} (residual {worst_residual_m:+.2f} m)"
        raise ValueError(f"its distances are inconsistent; measure {suspect} again, or raise --tape-error")

    positions_m = _orient_layout(solution.x.view(complex), bearing, clockwise_order)
    return SurveyResult(
        microphones_m=np.stack([positions_m.real, positions_m.imag, np.array(heights_m)], axis=1),
        errors_m=sigma_m * np.sqrt((pseudoinverse**2).sum(axis=1).reshape(-1, 2).mean(axis=1)),
        worst_measurement=worst if degrees_of_freedom else None,
        worst_residual_m=worst_residual_m,
        degrees_of_freedom=degrees_of_freedom,
    )


def validate_microphone_numbers(
    microphone_count: int, height_count: int, bearing: ReferenceBearing | None, clockwise_order: Sequence[int]
) -> None:
    """Raise ValueError unless the options agree with `microphone_count`, the highest number in the sheets."""
    if microphone_count != height_count:
        raise ValueError(
            f"has {microphone_count} microphones, but --heights has {height_count} values; give one for each"
        )
    bearing_numbers = [bearing.from_microphone, bearing.to_microphone] if bearing else []
    is_in_range = all(1 <= number <= microphone_count for number in (*bearing_numbers, *clockwise_order))
    if not is_in_range or len(set(bearing_numbers)) == 1:
        raise ValueError(
            f"has microphones 1 to {microphone_count}; use distinct numbers from that range "
            "in --bearing and --clockwise"
        )


def _find_local_minima(
    measurements: Sequence[DistanceMeasurement], heights_m: FloatArray
) -> list[OptimizeResult]:
    """Return the least-squares solutions from an initial layout and from random restarts, best first.

    A solution's `x` is the flattened horizontal coordinates: x1, y1, x2, y2 and so on.
    """
    from_indices = np.array([measurement.from_microphone - 1 for measurement in measurements])
    to_indices = np.array([measurement.to_microphone - 1 for measurement in measurements])
    distances_m = np.array([measurement.distance_m for measurement in measurements])
    height_differences_m = heights_m[from_indices] - heights_m[to_indices]

    def compute_residuals_m(coordinates_m: FloatArray) -> FloatArray:
        positions_m = coordinates_m.reshape(-1, 2)
        horizontal_m2 = ((positions_m[from_indices] - positions_m[to_indices]) ** 2).sum(axis=1)
        return np.asarray(np.sqrt(horizontal_m2 + height_differences_m**2) - distances_m)

    rng = np.random.default_rng(RESTART_SEED)
    initial_m = _estimate_initial_layout(len(heights_m), from_indices, to_indices, distances_m)
    solutions = []
    for deviation in [0] + [RESTART_DEVIATION] * RESTART_COUNT:
        start_m = initial_m + rng.normal(0, deviation * distances_m.mean(), initial_m.shape)
        solutions.append(least_squares(compute_residuals_m, start_m.ravel()))
    return sorted(solutions, key=lambda solution: solution.cost)


def _estimate_initial_layout(
    microphone_count: int, from_indices: IntArray, to_indices: IntArray, distances_m: FloatArray
) -> FloatArray:
    """Return positions (microphones, 2) by classical multidimensional scaling of shortest-path distances."""
    graph = np.zeros((microphone_count, microphone_count))
    graph[from_indices, to_indices] = distances_m
    squared_distances = shortest_path(graph, directed=False) ** 2
    if not np.isfinite(squared_distances).all():
        raise ValueError("its distances do not connect all microphones; measure from each to three others")
    centring_matrix = np.eye(microphone_count) - 1 / microphone_count
    eigenvalues, eigenvectors = np.linalg.eigh(-centring_matrix @ squared_distances @ centring_matrix / 2)
    return np.asarray(eigenvectors[:, -2:] * np.sqrt(eigenvalues[-2:].clip(EPSILON)))


def _is_ambiguous(solution: OptimizeResult, other_solution: OptimizeResult, sigma_m: float) -> bool:
    """Return whether another solution has a different shape and fits almost as well."""
    differences_m = _compute_distance_matrix_m(other_solution.x) - _compute_distance_matrix_m(solution.x)
    tolerance_m = max(AMBIGUITY_MIN_DIFFERENCE_M, AMBIGUITY_MIN_DIFFERENCE_SIGMAS * sigma_m)
    is_different = np.abs(differences_m).max() > tolerance_m
    is_plausible = 2 * (other_solution.cost - solution.cost) < AMBIGUITY_MAX_CHI_SQUARED * sigma_m**2
    return bool(is_different and is_plausible)


def _compute_distance_matrix_m(coordinates_m: FloatArray) -> FloatArray:
    positions_m = coordinates_m.view(complex)
    return np.asarray(np.abs(positions_m[:, None] - positions_m))


def is_clockwise(positions_m: ComplexArray, clockwise_order: Sequence[int]) -> bool:
    """Return whether positions (east + i north) are in that order, rather than in its reverse."""
    polygon_m = positions_m[np.array(clockwise_order) - 1]
    polygon_m = polygon_m - polygon_m.mean()
    angle_steps = np.angle(np.roll(polygon_m, -1) / polygon_m) if np.all(polygon_m) else np.zeros(1)
    has_too_few_vertices = len(set(clockwise_order)) < max(3, len(clockwise_order))
    has_wrong_winding = abs(np.abs(angle_steps).sum() - 2 * np.pi) > WINDING_TOLERANCE_RAD
    has_reversal = np.ptp(np.sign(angle_steps)) != 0
    if has_too_few_vertices or has_wrong_winding or has_reversal:
        raise ValueError(
            "the microphones of --clockwise do not circle the array in that order; "
            "list three or more outer microphones"
        )

    return bool(angle_steps.sum() < 0)


def _orient_layout(
    positions_m: ComplexArray, bearing: ReferenceBearing, clockwise_order: Sequence[int]
) -> ComplexArray:
    """Reflect, centre and rotate positions (east + i north) to match the order and the bearing."""
    if not is_clockwise(positions_m, clockwise_order):
        positions_m = positions_m.conj()
    positions_m = positions_m - positions_m.mean()
    baseline_m = positions_m[bearing.to_microphone - 1] - positions_m[bearing.from_microphone - 1]
    rotation = np.radians(90 - bearing.degrees) - np.angle(baseline_m)
    return np.asarray(positions_m * np.exp(1j * rotation))
