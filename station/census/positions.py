"""Positions with error covariances, and their grouping into grid cells and perches."""

from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from station.census.site_songs import RADIUS_90_PER_SIGMA, SiteSongs
from station.core.arrays import FloatArray, IntArray

Number = TypeVar("Number", float, FloatArray)
MAX_PERCH_COUNT = 4000  # beyond this, positions are first merged on a coarser grid


@dataclass(frozen=True, kw_only=True)
class Positions:
    """Horizontal positions. The covariances are the rows xx, xy and yy, shape (3, positions)."""

    x_m: FloatArray
    y_m: FloatArray
    covariances_m2: FloatArray

    @classmethod
    def from_songs(cls, songs: SiteSongs, rows: IntArray) -> Self:
        """Return the positions of located songs, with their ellipses or else their error radii."""
        error_m = songs.error_m[rows]
        major_m = songs.major_m[rows]
        minor_m = songs.minor_m[rows]
        azimuths = np.radians(songs.azimuth_deg[rows], dtype=np.float32)
        has_ellipse = np.isfinite(major_m + minor_m + azimuths)
        major_m2, minor_m2 = (
            (np.where(has_ellipse, axis_m, error_m).astype(np.float32) / RADIUS_90_PER_SIGMA) ** 2
            for axis_m in (major_m, minor_m)
        )
        azimuths[~has_ellipse] = 0
        east = np.sin(azimuths)
        north = np.cos(azimuths)
        excess_m2 = major_m2 - minor_m2
        covariances_m2 = [
            minor_m2 + excess_m2 * east**2,
            excess_m2 * east * north,
            minor_m2 + excess_m2 * north**2,
        ]
        return cls(
            x_m=songs.x_m[rows].astype(np.float64),
            y_m=songs.y_m[rows].astype(np.float64),
            covariances_m2=np.stack(covariances_m2),
        )

    @property
    def variances_m2(self) -> FloatArray:
        """The mean of the variances along x and y."""
        return np.asarray(self.covariances_m2[0] + self.covariances_m2[2]) / 2

    @property
    def spread_m2(self) -> float:
        """The variance of all positions along one axis."""
        return float(self.x_m.var() + self.y_m.var()) / 2

    def select_rows(self, rows: IntArray) -> Self:
        """Return the positions at the indices `rows`."""
        return type(self)(x_m=self.x_m[rows], y_m=self.y_m[rows], covariances_m2=self.covariances_m2[:, rows])

    def average_groups(self, groups: IntArray, variance_floor_m2: float) -> Self:
        """Return the inverse-variance weighted means for consecutive group indices.

        The covariances are averaged and not reduced, since much of a perch's error is systematic.
        """
        weights = 1 / (self.variances_m2.astype(np.float64) + variance_floor_m2)
        totals = np.bincount(groups, weights)
        x_m, y_m, *covariances_m2 = (
            np.bincount(groups, weights * values) / totals
            for values in (self.x_m, self.y_m, *self.covariances_m2)
        )
        return type(self)(x_m=x_m, y_m=y_m, covariances_m2=np.stack(covariances_m2))

    def compare_pairs(
        self, first: IntArray, second: IntArray, sigma_m: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the squared Mahalanobis distances of pairs, and the roots of the covariances' determinants.

        Args:
            sigma_m: An isotropic deviation that is added to the errors of each difference.
        """
        dx_m = self.x_m[first] - self.x_m[second]
        dy_m = self.y_m[first] - self.y_m[second]
        xx, xy, yy = (values[first].astype(np.float64) + values[second] for values in self.covariances_m2)
        xx += sigma_m**2
        yy += sigma_m**2
        determinants = np.maximum(xx * yy - xy**2, sigma_m**4)
        return np.abs(yy * dx_m**2 - 2 * xy * dx_m * dy_m + xx * dy_m**2) / determinants, np.sqrt(
            determinants
        )


def compute_density(offset_m2: Number, variance_m2: Number) -> Number:
    """Return the density at a squared distance of a bivariate Student's t with 4 degrees of freedom."""
    return (1 + offset_m2 / (4 * variance_m2)) ** -3 / (2 * np.pi * variance_m2)


def assign_grid_cells(
    x_m: FloatArray, y_m: FloatArray, min_cell_size_m: float, max_cell_count: int
) -> IntArray:
    """Return consecutive cell indices on the finest grid with at most `max_cell_count` occupied cells."""
    limit = 2**30
    columns, rows = (
        np.clip(values_m / min_cell_size_m + limit, 0, 2 * limit - 1).astype(np.int64)
        for values_m in (x_m, y_m)
    )
    keys, indices = np.unique(columns << 32 | rows, return_inverse=True)
    parents = np.arange(len(keys))
    while len(keys) > max_cell_count:
        keys, coarser_indices = np.unique(keys >> 33 << 32 | (keys & 0xFFFFFFFF) >> 1, return_inverse=True)
        parents = coarser_indices[parents]
    return parents[indices]


def find_perches(positions: Positions, weights: FloatArray, sigma_m: float, max_distance: float) -> IntArray:
    """Return consecutive perch indices, by leader clustering with the heaviest positions as leaders.

    Args:
        max_distance: The squared Mahalanobis distance within which a position joins a leader.
    """
    cells = assign_grid_cells(positions.x_m, positions.y_m, sigma_m / 2, MAX_PERCH_COUNT)
    centres = positions.average_groups(cells, sigma_m**2)
    perches = np.full(len(centres.x_m), -1)
    distances = np.full(len(perches), max_distance)
    ranges_m2 = max_distance * (4 * centres.variances_m2 + sigma_m**2 / 2)
    perch_count = 0
    for leader in np.argsort(-np.bincount(cells, weights), kind="stable").tolist():
        if perches[leader] < 0:
            offsets_m2 = (centres.x_m - centres.x_m[leader]) ** 2 + (centres.y_m - centres.y_m[leader]) ** 2
            nearby = np.flatnonzero(offsets_m2 < ranges_m2 + ranges_m2[leader])
            new_distances, _ = centres.compare_pairs(nearby, np.array([leader]), sigma_m)
            is_nearer = new_distances < distances[nearby]
            perches[nearby[is_nearer]] = perch_count
            distances[nearby[is_nearer]] = new_distances[is_nearer]
            perch_count += 1
    return np.unique(perches, return_inverse=True)[1][cells]
