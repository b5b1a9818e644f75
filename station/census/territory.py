"""An individual's singing area. The field names of `Territory` are printed by `station census`."""

import math
from dataclasses import dataclass

import numpy as np

from station.core.arrays import BoolArray, ComplexArray, FloatArray

TERRITORY_SONG_FRACTION = 0.95  # fixed by the published name of the estimator
TERRITORY_ESTIMATOR = f"{TERRITORY_SONG_FRACTION:.0%} minimum convex polygon"
COARSE_DIRECTION_COUNT = 16  # of the inner polygon whose interior is excluded from the search for vertices
MAX_PROJECTION_COUNT = 250_000  # computed at once


@dataclass(frozen=True, kw_only=True)
class TerritoryParameters:
    """The resolution of the polygon, and when it is marked as incomplete."""

    min_edge_fraction: float = 0.05  # of the songs at the array's range limit, which sets `cut_by_range`
    hull_direction_count: int = 360  # directions in which the convex hull's vertices are searched


TERRITORY_PARAMETERS = TerritoryParameters()


@dataclass(frozen=True, kw_only=True)
class Territory:
    """The observed singing area, in the array's frame. It is smaller than the defended area."""

    estimator: str
    centre: tuple[float, float]
    area_m2: float
    polygon: list[list[float]]
    cut_by_range: bool


def estimate_territory(
    x_m: FloatArray,
    y_m: FloatArray,
    at_edge: BoolArray,
    *,
    parameters: TerritoryParameters = TERRITORY_PARAMETERS,
) -> Territory:
    """Return the minimum convex polygon of the 95% of located songs nearest to their median position.

    Args:
        x_m: One element per song of the individual, NaN if unlocated. At least one must be located.
        at_edge: Whether each song is near or beyond the array's range limit.
    """
    is_located = ~np.isnan(x_m)
    positions_m = x_m[is_located].astype(np.complex128)
    positions_m.imag = y_m[is_located]
    centre_m = complex(np.median(positions_m.real), np.median(positions_m.imag))
    inlier_count = math.ceil(TERRITORY_SONG_FRACTION * len(positions_m))
    inliers_m = positions_m[np.argpartition(np.abs(positions_m - centre_m), inlier_count - 1)[:inlier_count]]
    candidates_m = np.unique(_discard_interior_points(inliers_m))
    vertices_m = _find_extreme_points(candidates_m, parameters.hull_direction_count)
    area_m2 = abs((vertices_m.conj() * np.roll(vertices_m, -1)).imag.sum()) / 2  # the shoelace formula
    return Territory(
        estimator=TERRITORY_ESTIMATOR,
        centre=(round(centre_m.real, 2), round(centre_m.imag, 2)),
        area_m2=round(float(area_m2), 1),
        polygon=np.column_stack([vertices_m.real, vertices_m.imag]).round(2).tolist(),
        cut_by_range=bool(np.count_nonzero(at_edge) >= parameters.min_edge_fraction * len(x_m)),
    )


def _find_extreme_points(points_m: ComplexArray, direction_count: int) -> ComplexArray:
    """Return the distinct extreme points in evenly spaced directions: hull vertices, anticlockwise."""
    angles = 2 * np.pi * (np.arange(direction_count) + 0.5) / direction_count
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    coordinates_m = np.stack([points_m.real, points_m.imag])
    batch_size = max(1, MAX_PROJECTION_COUNT // len(points_m))
    indices: list[int] = []
    for start in range(0, direction_count, batch_size):
        indices += (directions[start : start + batch_size] @ coordinates_m).argmax(axis=1).tolist()
    return points_m[list(dict.fromkeys(indices))]


def _discard_interior_points(points_m: ComplexArray) -> ComplexArray:
    """Return a superset of the hull's vertices (the Akl-Toussaint heuristic)."""
    corners_m = _find_extreme_points(points_m, COARSE_DIRECTION_COUNT)
    edges_m = np.roll(corners_m, -1) - corners_m
    coordinates_m = np.stack([points_m.real, points_m.imag])
    is_interior = np.ones(len(points_m), dtype=bool)
    for corner_m, edge_m in zip(corners_m, edges_m, strict=True):
        inward_normal = np.array([-edge_m.imag, edge_m.real])
        threshold = inward_normal @ [corner_m.real, corner_m.imag] + 1e-6  # the margin exceeds rounding
        is_interior &= inward_normal @ coordinates_m > threshold
    return points_m[~is_interior]
