"""Find the clusters that may be one male with separate themes for each perch, as they never sing together.

Such a male and neighbours who never sing together are both rare, and the songs cannot tell them apart. The
census reports the neighbours, and extends its interval to the one male.
"""

from dataclasses import dataclass, replace

import numpy as np

from station.census.model import ModelParameters
from station.census.partition import Partition
from station.census.search import find_best_partners
from station.core.arrays import BoolArray, IntArray


@dataclass(frozen=True, kw_only=True)
class ExclusionParameters:
    """The first three replace those of `ModelParameters`."""

    two_bird_shape: float = 12.0  # neighbours avoid each other's songs, but not whole bouts
    max_exclusion_log_factor: float = 16.0
    min_habit_log_factor: float = -5.0
    max_merge_count: int = 8
    min_log_odds: float = -6.0  # of the merges so far, below which the search ends
    plausible_log_odds: float = -1.5
    min_cluster_count: int = 3  # the interval already allows for any one pair


EXCLUSION_PARAMETERS = ExclusionParameters()


def find_exclusive_group(
    partition: Partition, is_bird: BoolArray, model: ModelParameters, parameters: ExclusionParameters
) -> IntArray:
    """Return the largest group of clusters that is plausibly one bird, grown from the likeliest pair.

    Every pair of the group adds evidence, so later merges can outweigh an improbable first one.
    """
    model = replace(
        model,
        two_bird_shape=parameters.two_bird_shape,
        max_exclusion_log_factor=parameters.max_exclusion_log_factor,
        min_habit_log_factor=parameters.min_habit_log_factor,
    )
    group = np.zeros(0, int)
    if is_bird.sum() < parameters.min_cluster_count:
        return group
    trial = Partition.from_labels(partition.sample, np.where(is_bird[partition.labels], partition.labels, -1))
    partners, log_odds = find_best_partners(trial, model)
    cluster = int(log_odds.argmax())
    bout = int(np.argmax(trial.labels == cluster))
    total_log_odds = 0.0
    for cluster_count in range(2, parameters.max_merge_count + 2):
        total_log_odds += log_odds[cluster]
        if total_log_odds < parameters.min_log_odds:
            break
        is_member = np.isin(trial.labels, [cluster, partners[cluster]])
        is_plausible = min(total_log_odds, log_odds[cluster]) > parameters.plausible_log_odds
        if is_plausible and cluster_count >= parameters.min_cluster_count:
            group = np.unique(partition.labels[is_member])
        trial = Partition.from_labels(trial.sample, np.where(is_member, cluster, trial.labels))
        cluster = int(trial.labels[bout])
        partners, log_odds = find_best_partners(trial, model)
    return group
