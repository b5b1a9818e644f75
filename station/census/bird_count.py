"""Which clusters are birds, and the posterior distribution of their number."""

import math
from dataclasses import dataclass

import numpy as np

from station.census.bout_linking import Bouts
from station.census.model import ModelParameters
from station.census.partition import Partition
from station.census.search import find_best_partners
from station.census.splits import propose_splits
from station.core.arrays import BoolArray, FloatArray, IntArray
from station.dsp.scaling import compute_logistic

INTERVAL_PROBABILITY = 0.9
QUADRATURE_NODE_COUNT = 9


@dataclass(frozen=True, kw_only=True)
class BirdCountParameters:
    """The log odds that a cluster is a bird, and the calibration of the count's interval."""

    min_song_count: float = 5.0  # located songs that make a bird
    short_recording_divisor: float = 3.0  # or sqrt(songs of the site's largest cluster) / this, if fewer
    song_count_weight: float = 3.0  # per e-fold of songs beyond that
    max_song_count_log_odds: float = 7.0
    single_bout_log_odds: float = 1.5  # the most that a single bout attains; each e-fold of bouts adds ...
    bout_count_weight: float = 2.5  # ... this
    sparse_site_log_odds: float = 3.5  # added to that, divided by the root of the number of bouts at the site
    unreliable_weight: float = 8.5  # times the excess share of unreliable bouts' songs on its perches
    unreliable_margin: float = 0.1  # above the site's share, from which that excess counts
    scatter_weight: float = 4.0  # per e-fold by which single songs scatter beyond a territory
    hidden_bird_probability: float = 0.015  # that a bird's cluster holds another that no split reveals
    split_margin_log_odds: float = 0.3  # in favour of a split in the interval, as the best may not be found
    temperature: float = 1.1  # divides the log odds of merges and splits
    shared_sigma: float = 0.4  # of an error that all those log odds share, as a wrong parameter would cause
    sparse_shared_sigma: float = 2.0  # added to it, divided by the root of the number of bouts per bird


BIRD_COUNT_PARAMETERS = BirdCountParameters()


@dataclass(frozen=True, kw_only=True)
class ClusterEvidence:
    """What is uncertain about each cluster. The log odds are tempered."""

    species: IntArray  # the most frequent, or -1
    bird_probability: FloatArray  # that it is enough songs of a bird, and not false or misplaced events
    merge_log_odds: FloatArray  # that it is part of a larger cluster's bird
    split_log_odds: FloatArray  # that it is one bird, not two
    minor_probability: FloatArray  # that the smaller part of such a split would be counted
    is_minor: BoolArray  # per sampled bout: whether it is in that part
    shared_sigma: float  # of an error that the log odds of all merges and splits share


def assess_clusters(
    partition: Partition,
    bouts: Bouts,
    is_reliable: BoolArray,
    model: ModelParameters,
    parameters: BirdCountParameters,
) -> ClusterEvidence:
    """Return the evidence for each cluster of the best partition."""
    sample = partition.sample
    # Each sampled bout stands for those of its perch that were thinned out.
    reliable_counts = np.bincount(bouts.perch, bouts.song_count * is_reliable)
    sampled_counts = np.bincount(sample.perch, sample.song_count)
    song_counts = sample.song_count * reliable_counts[sample.perch] / sampled_counts[sample.perch]
    cluster_song_counts = partition.sum_clusters(song_counts)
    short_count = math.sqrt(cluster_song_counts.max()) / parameters.short_recording_divisor
    min_count = math.ceil(min(parameters.min_song_count, short_count))
    unreliable_shares = 1 - reliable_counts / np.bincount(bouts.perch, bouts.song_count)
    penalties = _compute_false_penalties(
        partition, song_counts, unreliable_shares[sample.perch], model, parameters
    )

    def compute_bird_log_odds(is_included: BoolArray) -> FloatArray:
        ratios = (partition.sum_clusters(song_counts * is_included) + 1e-9) / (min_count - 0.5)
        limits = parameters.bout_count_weight * np.log(
            np.maximum(partition.sum_clusters(1.0 * is_included), 1)
        )
        limits += parameters.single_bout_log_odds + parameters.sparse_site_log_odds / len(sample) ** 0.5
        limits = np.minimum(limits, parameters.max_song_count_log_odds)
        return np.asarray(np.minimum(parameters.song_count_weight * np.log(ratios), limits) - penalties)

    log_odds = compute_bird_log_odds(np.ones(len(sample), dtype=bool))
    bouts_per_bird = len(sample) / max(1, int(np.count_nonzero(log_odds > 0)))
    splits = propose_splits(partition, model)
    is_second_minor = 2 * partition.sum_clusters(song_counts * splits.is_second) < cluster_song_counts
    is_minor = splits.is_second == is_second_minor[partition.labels]
    ranks = np.argsort(np.lexsort((cluster_song_counts, log_odds > 0)))
    return ClusterEvidence(
        species=partition.species.find_top_columns()[:, 0],
        bird_probability=compute_logistic(log_odds),
        merge_log_odds=find_best_partners(partition, model, ranks)[1] / parameters.temperature,
        split_log_odds=splits.log_odds / parameters.temperature,
        minor_probability=compute_logistic(compute_bird_log_odds(is_minor)),
        is_minor=is_minor,
        shared_sigma=parameters.shared_sigma + parameters.sparse_shared_sigma / bouts_per_bird**0.5,
    )


def _compute_false_penalties(
    partition: Partition,
    song_counts: FloatArray,
    unreliable_shares: FloatArray,
    model: ModelParameters,
    parameters: BirdCountParameters,
) -> FloatArray:
    """Return the log odds by which each cluster resembles misplaced songs or false events.

    Those gather on perches where most bouts are unreliable, or are single, scattered and unnamed.
    The two arrays have an element per sampled bout.
    """
    weights = partition.sum_clusters(song_counts)
    shares = partition.sum_clusters(song_counts * unreliable_shares) / weights
    excess_shares = np.maximum(0, shares - np.average(shares, weights=weights) - parameters.unreliable_margin)
    single_shares = partition.sum_clusters(1.0 * (partition.sample.song_count == 1)) / partition.bout_counts
    variance_ratios = partition.spreads_m2 / (2 * model.territory_sigma_m**2 + partition.errors_m2)
    named_shares = partition.themes.row_totals / partition.bout_counts
    anomalies = np.log(np.maximum(1, variance_ratios)) / 2
    excess_single_shares = np.maximum(0, single_shares - np.average(single_shares, weights=weights))
    anomalies += excess_single_shares * np.interp(partition.bout_counts, [2, 6], [0, 0.5])  # beyond chance
    anomalies += np.maximum(0, np.average(named_shares, weights=weights) - named_shares)
    return np.asarray(
        parameters.unreliable_weight * excess_shares + parameters.scatter_weight * single_shares * anomalies
    )


def estimate_count_interval(
    evidence: ClusterEvidence, species: int, parameters: BirdCountParameters
) -> tuple[int, int]:
    """Return the shortest interval that holds the species' count with a probability of 90% or more."""
    distribution = _compute_count_distribution(evidence, species, parameters)
    order = np.argsort(-distribution, kind="stable")
    counts = order[: np.searchsorted(np.cumsum(distribution[order]), INTERVAL_PROBABILITY) + 1]
    return int(counts.min()), int(counts.max())


def _compute_count_distribution(
    evidence: ClusterEvidence, species: int, parameters: BirdCountParameters
) -> FloatArray:
    """Return the probability of each count of a species, from 0.

    Given the shared error, the clusters, smaller parts and hidden birds are independent Bernoulli trials.
    """
    nodes, node_weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_NODE_COUNT)
    errors = evidence.shared_sigma * nodes[:, None]
    clusters = np.flatnonzero(evidence.species == species)
    birds = evidence.bird_probability[clusters] * compute_logistic(errors - evidence.merge_log_odds[clusters])
    splits = compute_logistic(errors + parameters.split_margin_log_odds - evidence.split_log_odds[clusters])
    hidden = parameters.hidden_bird_probability * birds
    trials = np.hstack([birds, evidence.minor_probability[clusters] * splits, hidden])
    distributions = np.zeros((len(nodes), trials.shape[1] + 1))
    distributions[:, 0] = 1
    for probabilities in trials.T:
        successes = distributions * probabilities[:, None]
        distributions -= successes
        distributions[:, 1:] += successes[:, :-1]
    return np.average(distributions, axis=0, weights=node_weights)
