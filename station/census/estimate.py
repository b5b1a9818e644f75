"""Estimate the individuals of one site, and their number. docs/method.md states the model."""

from dataclasses import dataclass

import numpy as np

from station.census.assignment import ASSIGNMENT_PARAMETERS, BoutFeatures, assign_bouts
from station.census.bird_count import (
    BIRD_COUNT_PARAMETERS,
    ClusterEvidence,
    assess_clusters,
    estimate_count_interval,
)
from station.census.bout_linking import (
    BOUT_LINK_PARAMETERS,
    Bouts,
    count_overlaps,
    describe_bouts,
    link_songs,
)
from station.census.bout_sample import (
    BOUT_SAMPLE_PARAMETERS,
    assign_periods,
    find_reliable_bouts,
    sample_bouts,
)
from station.census.count_table import CountTable
from station.census.exclusion import EXCLUSION_PARAMETERS, find_exclusive_group
from station.census.model import MODEL_PARAMETERS, ModelParameters, find_separated_pairs
from station.census.partition import Partition
from station.census.positions import Positions
from station.census.search import search_partition
from station.census.sequence import SongSequence, arrange_songs
from station.census.site_songs import SiteSongs
from station.census.unlocated import UNLOCATED_PARAMETERS, assign_unlocated_songs
from station.core.arrays import BoolArray, FloatArray, IntArray
from station.dsp.scaling import compute_logistic


@dataclass(frozen=True, kw_only=True)
class Population:
    """The individuals of one species, and the 90% interval of their number."""

    species: int  # -1 if unknown
    individuals: list[int]
    least: int
    most: int


@dataclass(frozen=True, kw_only=True)
class SiteCensus:
    """The individuals are numbered from 0, in the order of their first songs."""

    individual: IntArray  # per song, -1 for none
    probability: FloatArray  # per song, of that assignment
    populations: list[Population]
    separated_pairs: set[tuple[int, int]]  # heard overlapping or countersinging; the lower number first


def estimate_site_census(songs: SiteSongs, theme_groups: IntArray) -> SiteCensus:
    """Assign the songs to individuals. `theme_groups[code]` is shared by near-duplicate themes."""
    individual = np.full(len(songs), -1, dtype=np.int32)
    probability = np.zeros(len(songs), dtype=np.float32)
    if np.isnan(songs.x_m).all():
        return SiteCensus(
            individual=individual, probability=probability, populations=[], separated_pairs=set()
        )
    sequence = arrange_songs(songs, theme_groups)
    is_located = ~np.isnan(songs.x_m[sequence.rows])
    song_bouts, bouts, overlaps, echoes = _find_bouts(songs, sequence.select_rows(np.flatnonzero(is_located)))
    periods = assign_periods(bouts, BOUT_SAMPLE_PARAMETERS)
    is_reliable = find_reliable_bouts(bouts, overlaps, echoes, BOUT_SAMPLE_PARAMETERS)
    sample = sample_bouts(bouts, is_reliable, periods, overlaps, BOUT_SAMPLE_PARAMETERS)
    partition, model = search_partition(sample, MODEL_PARAMETERS, ASSIGNMENT_PARAMETERS)
    evidence = assess_clusters(partition, bouts, is_reliable, model, BIRD_COUNT_PARAMETERS)
    bout_clusters, bout_probabilities = _assign_all_bouts(
        partition, evidence, bouts, periods, is_reliable, model
    )

    clusters, first_bouts = np.unique(bout_clusters, return_index=True)
    clusters = clusters[np.argsort(first_bouts)]
    clusters = clusters[clusters >= 0]
    numbers = np.full(partition.cluster_count + 1, -1, dtype=np.int32)
    numbers[clusters] = np.arange(len(clusters))
    individual[is_located] = numbers[bout_clusters][song_bouts]
    probability[is_located] = bout_probabilities[song_bouts]
    rows = np.flatnonzero(~is_located & (sequence.theme >= 0))
    individual[rows], probability[rows] = assign_unlocated_songs(
        sequence, rows, individual, UNLOCATED_PARAMETERS
    )
    input_order = np.argsort(sequence.rows)
    pairs = np.sort(numbers[find_separated_pairs(partition, model)], axis=1)
    exclusive_group = find_exclusive_group(partition, numbers[:-1] >= 0, model, EXCLUSION_PARAMETERS)
    return SiteCensus(
        individual=individual[input_order],
        probability=probability[input_order],
        populations=_list_populations(evidence, clusters, exclusive_group),
        separated_pairs={(first, second) for first, second in pairs.tolist() if first >= 0},
    )


def _find_bouts(songs: SiteSongs, located: SongSequence) -> tuple[IntArray, Bouts, CountTable, CountTable]:
    """Return each located song's bout, the bouts, and the tables of `count_overlaps`."""
    positions = Positions.from_songs(songs, located.rows)
    song_bouts = link_songs(located, positions, BOUT_LINK_PARAMETERS)
    bouts = describe_bouts(located, positions, song_bouts, BOUT_LINK_PARAMETERS)
    return song_bouts, bouts, *count_overlaps(located, song_bouts, BOUT_LINK_PARAMETERS)


def _assign_all_bouts(
    partition: Partition,
    evidence: ClusterEvidence,
    bouts: Bouts,
    periods: IntArray,
    is_reliable: BoolArray,
    model: ModelParameters,
) -> tuple[IntArray, FloatArray]:
    """Return each bout's cluster among those that are birds, or -1, and the probability that it is right."""
    sample = partition.sample
    birds = np.flatnonzero(evidence.bird_probability > 0.5)
    if not len(birds):
        return np.full(len(periods), -1), np.zeros(len(periods))
    is_in_bird = evidence.bird_probability[partition.labels] > 0.5
    members = np.full(len(periods), -1, dtype=np.int32)
    members[sample.indices] = np.arange(len(sample))
    # The prior weights of no bird: that of a new cluster, and for single songs that of the false events.
    is_suspect = ~is_reliable
    is_suspect[sample.indices[~is_in_bird]] = True
    is_single = is_suspect & (bouts.song_count == 1)
    false_weight = ASSIGNMENT_PARAMETERS.false_fraction * len(sample) * is_single.sum() / len(periods)
    features = BoutFeatures(
        member=members,
        positions=bouts.positions,
        perch=bouts.perch,
        theme=bouts.theme,
        period=periods,
        themes=bouts.themes,
        species=bouts.species,
        misplaced_probability=ASSIGNMENT_PARAMETERS.misplaced_probability * (is_single | ~is_reliable),
        false_weight=is_suspect * (1 + false_weight * is_single),
    )
    bird_partition = Partition.from_labels(sample, np.where(is_in_bird, partition.labels, -1))
    labels, probabilities = assign_bouts(bird_partition, features, model, ASSIGNMENT_PARAMETERS)
    clusters = np.append(birds, -1)[labels]

    # The bird itself is in doubt if it may be part of a larger one, or if a part of it may be another.
    probabilities *= compute_logistic(-evidence.merge_log_odds)[clusters] * (clusters >= 0)
    minor_bouts = sample.indices[evidence.is_minor]
    probabilities[minor_bouts] *= compute_logistic(np.maximum(evidence.split_log_odds, 0))[
        clusters[minor_bouts]
    ]
    return clusters, probabilities


def _list_populations(
    evidence: ClusterEvidence, clusters: IntArray, exclusive_group: IntArray
) -> list[Population]:
    """Group the individuals by species. `clusters` holds each individual's cluster."""
    populations = []
    for species in np.unique(evidence.species[clusters]).tolist():
        individuals = np.flatnonzero(evidence.species[clusters] == species).tolist()
        least, most = estimate_count_interval(evidence, species, BIRD_COUNT_PARAMETERS)
        count = len(individuals)
        least = min(least, count + 1 - int(np.count_nonzero(evidence.species[exclusive_group] == species)))
        populations.append(
            Population(
                species=species,
                individuals=individuals,
                least=min(max(least, 1), count),
                most=max(most, count),
            )
        )
    return populations
