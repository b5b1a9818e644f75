"""Find the most probable division of each cluster into two birds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from station.census.model import ModelParameters, compute_merge_log_odds
from station.census.partition import Partition
from station.core.arrays import BoolArray, FloatArray, IntArray

POWER_ITERATION_COUNT = 8


@dataclass(frozen=True, kw_only=True)
class Splits:
    """The most probable division of each cluster into two."""

    log_odds: FloatArray  # per cluster, that it is one bird; infinite if it cannot be divided
    is_second: BoolArray  # per bout


def propose_splits(partition: Partition, model: ModelParameters) -> Splits:
    """Try several divisions of every cluster. Every bout must be in a cluster."""
    best_log_odds = np.full(partition.cluster_count, np.inf)
    best_sides = np.zeros(len(partition.labels), dtype=bool)
    for is_second in _generate_divisions(partition):
        halves = Partition(partition.sample, 2 * partition.labels + is_second, 2 * partition.cluster_count)
        divided = np.flatnonzero(halves.bout_counts.reshape(-1, 2).all(axis=1))
        log_odds = np.full(partition.cluster_count, np.inf)
        log_odds[divided] = compute_merge_log_odds(halves, 2 * divided, 2 * divided + 1, model)
        best_sides = np.where((log_odds < best_log_odds)[partition.labels], is_second, best_sides)
        best_log_odds = np.minimum(log_odds, best_log_odds)
    return Splits(log_odds=best_log_odds, is_second=best_sides)


def _generate_divisions(partition: Partition) -> Iterator[BoolArray]:
    """Yield a side for each bout: by position, by concurrency, by theme and by date."""
    sample = partition.sample
    labels = partition.labels

    def subtract_mean(values: FloatArray) -> FloatArray:
        return values - (partition.sum_clusters(values) / partition.bout_counts)[labels]

    def average_groups(values: FloatArray, groups: IntArray) -> FloatArray:
        return (np.bincount(groups, values) / np.bincount(groups))[groups]

    def divide_by_two_means(values: FloatArray) -> BoolArray:
        is_second = subtract_mean(values) > 0
        for _ in range(3):
            halves = 2 * labels + is_second
            size = 2 * partition.cluster_count
            means = np.bincount(halves, values, size) / np.maximum(np.bincount(halves, minlength=size), 1)
            is_second = values > means.reshape(-1, 2).mean(axis=1)[labels]
        return is_second

    perch, theme, period = (
        np.unique(labels * (int(codes.max()) + 2) + codes + 1, return_inverse=True)[1]
        for codes in (sample.perch, sample.theme, sample.period)
    )
    offsets_m = subtract_mean(sample.positions.x_m) + 1j * subtract_mean(sample.positions.y_m)
    moments_m2 = partition.sum_clusters((offsets_m**2).real) + 1j * partition.sum_clusters(
        (offsets_m**2).imag
    )
    along_axis_m = average_groups((offsets_m * np.exp(-0.5j * np.angle(moments_m2))[labels]).real, perch)
    yield divide_by_two_means(along_axis_m)

    # The most negative eigenvector of the concurrency between perches approximates its maximum cut.
    edges = sample.concurrency
    internal = np.flatnonzero(labels[edges.first] == labels[edges.second])
    ends = perch[np.r_[edges.first[internal], edges.second[internal]]]
    other_ends = np.roll(ends, len(internal))
    weights = np.tile(edges.alternation[internal], 2)
    perch_count = int(perch.max()) + 1
    degrees = np.bincount(ends, weights, perch_count) + 1e-9
    sides = np.bincount(perch, along_axis_m) / np.bincount(perch)
    for _ in range(POWER_ITERATION_COUNT):
        sides = (sides - np.bincount(ends, weights * sides[other_ends], perch_count) / degrees) / 2
    yield sides[perch] > 0

    # Reciprocal averaging finds the first axis of a correspondence analysis.
    for groups, scores in ((perch, along_axis_m), (period, sample.period.astype(np.float64))):
        for _ in range(POWER_ITERATION_COUNT):
            theme_scores = np.where(
                sample.theme >= 0, average_groups(subtract_mean(scores), theme), subtract_mean(scores)
            )
            scores = average_groups(theme_scores, groups)
        yield divide_by_two_means(scores)
        yield divide_by_two_means(theme_scores + scores / 4)
