"""A partition of the sampled bouts into clusters, with the statistics that the model reads."""

from functools import cached_property

import numpy as np

from station.census.bout_sample import BoutSample
from station.census.count_table import CountTable
from station.core.arrays import FloatArray, IntArray


class Partition:
    """Clusters of the sampled bouts, with their sufficient statistics.

    Args:
        labels: Each bout's cluster, from 0 to `cluster_count` - 1, or -1 for none.
    """

    def __init__(self, sample: BoutSample, labels: IntArray, cluster_count: int) -> None:
        self.sample = sample
        self.labels = labels
        self.cluster_count = cluster_count
        self.bout_counts = self.sum_clusters(np.ones(len(sample)))
        positions = sample.positions
        weights = sample.position_weight
        totals = self.sum_clusters(weights) + 1e-30
        self.x_m = self.sum_clusters(weights * positions.x_m) / totals
        self.y_m = self.sum_clusters(weights * positions.y_m) / totals
        offsets_m2 = (positions.x_m - self.x_m[labels]) ** 2 + (positions.y_m - self.y_m[labels]) ** 2
        # The variances along one axis: of the bouts' positions, and of their errors.
        self.spreads_m2 = self.sum_clusters(weights * offsets_m2) / totals / 2
        self.errors_m2 = self.sum_clusters(weights * positions.variances_m2) / totals
        self.themes = sample.themes.merge_rows(labels, cluster_count)
        self.species = sample.species.merge_rows(labels, cluster_count)
        self.perches = self._tabulate_codes(sample.perch)
        self.periods = self._tabulate_codes(sample.period)

    @classmethod
    def from_labels(cls, sample: BoutSample, labels: IntArray) -> "Partition":
        """Renumber the labels that are not -1 consecutively, in their order."""
        is_used = np.bincount(labels + 1)[1:] > 0
        return cls(sample, np.append(np.cumsum(is_used) - 1, -1)[labels], int(is_used.sum()))

    def sum_clusters(self, values: FloatArray | IntArray) -> FloatArray:
        """Return the sum over each cluster of a value per bout."""
        return np.bincount(self.labels + 1, values, self.cluster_count + 1)[1:].astype(np.float64)

    def count_concurrency(self, first: IntArray, second: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the alternation weight and the overlap count between pairs of clusters."""
        pairs = (np.minimum(first, second), np.maximum(first, second))
        alternation, overlap = self.concurrency_tables
        return alternation.get_counts(*pairs), overlap.get_counts(*pairs)

    def predict_alternation(self, first: IntArray, second: IntArray) -> FloatArray:
        """Return the alternation weight expected if two clusters were independent within each window.

        It is the larger of two lower bounds: that of the configuration model, which holds under any duty
        cycle but needs other birds, and that of bouts spread uniformly over each day's span.
        """
        degrees, counts, coverages = self._activity
        by_degree = np.einsum("ij,ij->i", degrees[first], degrees[second])
        by_duration = np.einsum("ij,ij->i", counts[first], coverages[second])
        by_duration += np.einsum("ij,ij->i", coverages[first], counts[second])
        distances_m = np.hypot(self.x_m[first] - self.x_m[second], self.y_m[first] - self.y_m[second])
        is_counted = 2 * distances_m < self.sample.concurrency.max_distance_m
        return np.where(is_counted, np.maximum(by_degree, by_duration), 0).astype(np.float64)

    def count_effective_perches(self, perches_per_day: float) -> FloatArray:
        """Return the inverse Simpson index of each cluster's use of perches, limited by its number of days.

        A bird stays in one part of its territory for hours, so one day's perches are not independent.
        """
        squares = np.bincount(self.perches.rows, self.perches.counts**2, self.cluster_count)
        day_counts = np.count_nonzero(self._activity[1], axis=1)
        return np.clip(self.bout_counts**2 / np.maximum(squares, 1), 1, 1 + perches_per_day * day_counts)

    @cached_property
    def period_moments(self) -> tuple[FloatArray, FloatArray]:
        """The mean and the variance of each cluster's period indices."""
        table = self.periods
        means, squares = (
            np.bincount(table.rows, table.counts * table.columns**power, self.cluster_count)
            / np.maximum(table.row_totals, 1)
            for power in (1, 2)
        )
        return means, squares - means**2

    @cached_property
    def concurrency_tables(self) -> tuple[CountTable, CountTable]:
        """The alternation weights and the overlap counts between clusters, with the lower as the row."""
        edges = self.sample.concurrency
        first = self.labels[edges.first]
        second = self.labels[edges.second]
        rows = np.minimum(first, second)
        columns = np.maximum(first, second)
        shape = (self.cluster_count, self.cluster_count)
        return (
            CountTable.from_entries(rows, columns, edges.alternation, shape),
            CountTable.from_entries(np.where(edges.overlap > 0, rows, -1), columns, edges.overlap, shape),
        )

    @cached_property
    def _activity(self) -> list[FloatArray]:
        """Scaled degrees, bout counts and fractions of time covered, each of shape (clusters, windows)."""
        sample = self.sample
        edges = sample.concurrency
        degrees = sum(
            np.bincount(ends, edges.alternation, len(sample)) for ends in (edges.first, edges.second)
        )
        degrees = degrees / np.sqrt(np.bincount(sample.window, degrees) + 1e-9)[sample.window]
        window_count = len(sample.window_duration_s)
        keys = (self.labels + 1) * window_count + sample.window
        size = (self.cluster_count + 1) * window_count
        return [
            np.bincount(keys, values, size).reshape(-1, window_count)[1:].astype(np.float32)
            for values in (degrees, None, sample.duration_s / sample.window_duration_s[sample.window])
        ]

    def _tabulate_codes(self, codes: IntArray) -> CountTable:
        return CountTable.from_entries(self.labels, codes, None, (self.cluster_count, int(codes.max()) + 1))
