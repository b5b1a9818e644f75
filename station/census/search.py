"""Search for the most probable partition of the bouts, by merging, reassigning and splitting clusters."""

from dataclasses import replace

import numpy as np

from station.census.assignment import AssignmentParameters, BoutFeatures, assign_bouts
from station.census.bout_sample import BoutSample
from station.census.count_table import CountTable
from station.census.model import ModelParameters, compute_merge_log_odds
from station.census.partition import Partition
from station.census.site_fit import fit_parameters
from station.census.splits import propose_splits
from station.core.arrays import FloatArray, IntArray

MAX_SEED_COUNT = 2500  # initial clusters; the bouts of smaller ones join at the first reassignment
MAX_MERGE_ROUND_COUNT = 40
SURE_LOG_ODDS = 2.0  # weaker merges wait until the stronger ones have added their evidence
MIN_NEIGHBOUR_COUNT = 8
CANDIDATE_PAIR_COUNT = 4000  # as long as every cluster has MIN_NEIGHBOUR_COUNT
REFINEMENT_COUNT = 3


def search_partition(
    sample: BoutSample, prior: ModelParameters, assignment: AssignmentParameters
) -> tuple[Partition, ModelParameters]:
    """Return the partition, and the parameters that were fitted to the site."""
    seeds = _create_seeds(sample)
    site_sigma_m = sample.positions.spread_m2**0.5
    prior = replace(
        prior, territory_sigma_m=max(prior.territory_sigma_m, site_sigma_m * prior.site_sigma_fraction)
    )
    # This partition only serves the fit. Wrong merges in it would inflate the parameters, and cause more.
    cautious = replace(prior, prior_log_odds=prior.prior_log_odds - prior.fit_margin_log_odds)
    model = fit_parameters(_merge_clusters(seeds, cautious), prior)
    partition = _merge_clusters(seeds, model)
    for _ in range(REFINEMENT_COUNT):
        previous_labels = partition.labels
        partition = _reassign_bouts(partition, model, assignment)
        model = fit_parameters(partition, prior)
        splits = propose_splits(partition, model)
        is_moved = splits.is_second & (splits.log_odds[partition.labels] < 0)
        if is_moved.any():
            partition = Partition.from_labels(sample, 2 * partition.labels + is_moved)
            partition = _reassign_bouts(partition, model, assignment)
        partition = _merge_clusters(partition, model)
        if np.array_equal(previous_labels, partition.labels):
            break
    return partition, model


def find_best_partners(
    partition: Partition, model: ModelParameters, ranks: IntArray | None = None
) -> tuple[IntArray, FloatArray]:
    """Return each cluster's most probable partner in a merge, and the log odds; -inf if there is none.

    Args:
        ranks: If given, a partner must have a higher rank than the cluster.
    """
    first, second = _list_candidate_pairs(partition)
    log_odds = np.tile(compute_merge_log_odds(partition, first, second, model), 2)
    clusters = np.r_[first, second]
    if ranks is not None:
        log_odds[ranks[clusters] > ranks[np.r_[second, first]]] = -np.inf
    order = np.lexsort((-log_odds, clusters))
    best = order[np.diff(clusters[order], prepend=-1) > 0]
    partners = np.arange(partition.cluster_count)
    best_log_odds = np.full(partition.cluster_count, -np.inf)
    partners[clusters[best]] = np.r_[second, first][best]
    best_log_odds[clusters[best]] = log_odds[best]
    return partners, best_log_odds


def _create_seeds(sample: BoutSample) -> Partition:
    """Return a cluster for each combination of perch, theme and species."""
    species = sample.species.find_top_columns()[:, 0]
    keys = (sample.perch.astype(np.int64) * (sample.themes.shape[1] + 1) + sample.theme + 1) * (
        sample.species.shape[1] + 1
    ) + species
    _, labels, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    # Sizes are weighed against the perch's, so that the limit does not drop a quiet bird first.
    seed_perches = np.zeros(len(sizes), dtype=np.int64)
    seed_perches[labels] = sample.perch
    shares = sizes / np.sqrt(np.bincount(sample.perch)[seed_perches])
    is_kept = np.argsort(np.argsort(-shares, kind="stable")) < MAX_SEED_COUNT
    return Partition.from_labels(sample, np.where(is_kept[labels], labels, -1))


def _merge_clusters(partition: Partition, model: ModelParameters) -> Partition:
    """Merge clusters with their best partners, the surest first, while any has odds over 1."""
    for _ in range(MAX_MERGE_ROUND_COUNT):
        partners, log_odds = find_best_partners(partition, model)
        if log_odds.max() <= 0:
            break
        sizes = partition.bout_counts
        targets = np.arange(partition.cluster_count)
        absorbed_sizes = np.zeros(partition.cluster_count)
        threshold = min(SURE_LOG_ODDS, float(log_odds.max()) / 3)
        for cluster in np.argsort(-log_odds, kind="stable")[
            : np.count_nonzero(log_odds > threshold)
        ].tolist():
            small, large = sorted((cluster, int(partners[cluster])), key=lambda index: (sizes[index], index))
            # A cluster may absorb several in one round while they hardly change it.
            is_free = targets[small] == small and targets[large] == large and not absorbed_sizes[small]
            if is_free and (
                not absorbed_sizes[large] or absorbed_sizes[large] + sizes[small] < sizes[large] / 2
            ):
                targets[small] = large
                absorbed_sizes[large] += sizes[small]
        partition = Partition.from_labels(partition.sample, np.append(targets, -1)[partition.labels])
    return partition


def _list_candidate_pairs(partition: Partition) -> tuple[IntArray, IntArray]:
    """Pair each cluster with its nearest, and with the largest users of its main theme and perch."""
    count = partition.cluster_count
    neighbour_count = max(MIN_NEIGHBOUR_COUNT, CANDIDATE_PAIR_COUNT // count)
    if count <= 2 * neighbour_count:
        first, second = np.triu_indices(count, 1)
        return first, second
    x_m = (partition.x_m - partition.x_m[0]).astype(np.float32)
    y_m = (partition.y_m - partition.y_m[0]).astype(np.float32)
    candidates = [
        np.vstack(
            [
                np.argpartition((x_m[rows, None] - x_m) ** 2 + (y_m[rows, None] - y_m) ** 2, neighbour_count)[
                    :, :neighbour_count
                ].copy()
                for rows in np.array_split(np.arange(count), 1 + count // 128)
            ]
        )
    ]
    for table in (partition.themes, partition.perches):
        users = np.vstack([table.transpose_axes().find_top_columns(3), np.full(3, -1)])
        candidates.append(users[table.find_top_columns()[:, 0]])
    others = np.hstack(candidates)
    clusters = np.arange(count)[:, None]
    pairs = CountTable.from_entries(
        np.where(others == clusters, -1, np.minimum(clusters, others)).ravel(),
        np.maximum(clusters, others).ravel(),
        None,
        (count, count),
    )
    return pairs.rows, pairs.columns


def _reassign_bouts(
    partition: Partition, model: ModelParameters, parameters: AssignmentParameters
) -> Partition:
    sample = partition.sample
    features = BoutFeatures(
        member=np.arange(len(sample)),
        positions=sample.positions,
        perch=sample.perch,
        theme=sample.theme,
        period=sample.period,
        themes=sample.themes,
        species=sample.species,
        misplaced_probability=np.zeros(len(sample)),
        false_weight=np.zeros(len(sample)),
    )
    return Partition.from_labels(sample, assign_bouts(partition, features, model, parameters)[0])
