"""Cluster a season's songs into themes in hindsight, by average linkage over nearest neighbours.

The songs are taken in batches, in the order of their ids' digests, so the order in which they were sung or
stored does not matter. A cluster is compared through a few of its songs, and the number of clusters is
limited, so memory is bounded and time is linear in the number of songs.
"""

import hashlib
import itertools
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from station.core.iteration import split_into_batches
from station.core.progress import track_progress
from station.identification.coarse_search import CandidateIndex
from station.identification.learning import LEARNING_PARAMETERS
from station.identification.template import Template, compute_adjusted_similarity
from station.identification.theme_matcher import THEME_MATCHER_PARAMETERS


@dataclass(frozen=True, kw_only=True)
class ReclusteringParameters:
    """Tuned on rendered scenes and the real recordings of docs/measurements.md."""

    batch_size: int = 250  # songs
    neighbour_count: int = 4  # clusters from the coarse search that a cluster may merge with in one round
    representative_count: int = 4  # songs through which a cluster is compared
    linkage_tolerance: float = 0.06  # two clusters whose first songs are further below a match stay apart
    max_cluster_count: int = 1500  # above this, the smallest are dropped, the oldest first


RECLUSTERING_PARAMETERS = ReclusteringParameters()


@dataclass(kw_only=True, eq=False)
class _Cluster:
    song_indices: list[int]
    representatives: list[tuple[int, bytes]]  # song index and serialized template, of its first songs
    descriptor: bytes  # of its first song
    successor: "_Cluster | None" = None  # that it was merged into

    def find_root(self) -> "_Cluster":
        """Return the cluster that now has this one's songs."""
        cluster = self
        while cluster.successor:
            cluster = cluster.successor
        return cluster


def cluster_songs(
    song_ids: Iterable[str],
    load_template: Callable[[str], Template | None],
    *,
    parameters: ReclusteringParameters = RECLUSTERING_PARAMETERS,
) -> list[list[str]]:
    """Return the ids of the songs of each theme that has several, the largest theme first.

    Args:
        load_template: Is called once for each id. It returns None for a song that is to be left out.
    """
    ordered_ids = sorted(song_ids, key=lambda song_id: hashlib.sha256(song_id.encode()).digest())
    templates = map(load_template, track_progress(ordered_ids, "Songs clustered"))
    new_clusters = (
        _Cluster(
            song_indices=[index],
            representatives=[(index, template.to_bytes())],
            descriptor=template.descriptor,
        )
        for index, template in enumerate(templates)
        if template
    )
    clusters: list[_Cluster] = []
    similarities: dict[tuple[int, int], float] = {}  # by the indices of two songs
    for batch in split_into_batches(new_clusters, parameters.batch_size):
        clusters = _merge_clusters([*clusters, *batch], batch, similarities, parameters)
        clusters.sort(key=lambda cluster: (-len(cluster.song_indices), -cluster.song_indices[0]))
        del clusters[parameters.max_cluster_count :]
        retained = {index for cluster in clusters for index, _ in cluster.representatives}
        similarities = {pair: value for pair, value in similarities.items() if retained.issuperset(pair)}
    return [
        [ordered_ids[index] for index in sorted(cluster.song_indices)]
        for cluster in clusters
        if len(cluster.song_indices) > 1
    ]


def select_examples(templates: Sequence[Template]) -> list[int]:
    """Return the indices of a theme's examples: the medoid, then the most central songs that match it."""
    similarities = np.zeros((len(templates), len(templates)))
    for first, second in itertools.combinations(range(len(templates)), 2):
        similarities[first, second] = compute_adjusted_similarity(templates[first], templates[second])
    similarities += similarities.T
    medoid, *others = np.argsort(-similarities.sum(axis=1), kind="stable").tolist()
    selected = [medoid]
    for index in others:
        is_match = similarities[medoid, index] > LEARNING_PARAMETERS.min_example_similarity
        if is_match and similarities[index, selected].max() < LEARNING_PARAMETERS.max_example_similarity:
            selected.append(index)
    return selected[: LEARNING_PARAMETERS.max_example_count]


def _merge_clusters(
    clusters: list[_Cluster],
    changed: Sequence[_Cluster],
    similarities: dict[tuple[int, int], float],
    parameters: ReclusteringParameters,
) -> list[_Cluster]:
    """Merge the `changed` clusters with their neighbours, the most similar first, until none match."""
    threshold = THEME_MATCHER_PARAMETERS.match_threshold

    def compare_songs(first: tuple[int, bytes], second: tuple[int, bytes]) -> float:
        pair = first[0], second[0]
        if pair not in similarities:
            similarities[pair] = compute_adjusted_similarity(
                Template.from_bytes(first[1]), Template.from_bytes(second[1])
            )
        return similarities[pair]

    def compute_linkage(first: _Cluster, second: _Cluster) -> float:
        pairs = itertools.product(first.representatives, second.representatives)
        return statistics.fmean(compare_songs(*sorted(pair)) for pair in pairs)

    while changed:
        index = CandidateIndex([cluster.descriptor for cluster in clusters])
        edges = []
        for cluster in changed:
            neighbour_indices, _ = index.find_candidates(cluster.descriptor, parameters.neighbour_count + 1)
            for neighbour_index in neighbour_indices:
                neighbour = clusters[neighbour_index]
                if neighbour is not cluster:
                    first_songs = sorted((cluster.representatives[0], neighbour.representatives[0]))
                    edges.append((compare_songs(*first_songs), (cluster, neighbour)))
        merged = []
        for similarity, ends in sorted(edges, key=lambda edge: -edge[0]):
            if similarity < threshold - parameters.linkage_tolerance:
                break
            older, newer = sorted((end.find_root() for end in ends), key=lambda end: end.song_indices[0])
            if older is not newer and compute_linkage(older, newer) >= threshold:
                older.song_indices += newer.song_indices
                representatives = sorted(older.representatives + newer.representatives)
                older.representatives = representatives[: parameters.representative_count]
                newer.successor = older
                merged.append(older)
        clusters = [cluster for cluster in clusters if not cluster.successor]
        changed = [cluster for cluster in dict.fromkeys(merged) if not cluster.successor]
    return clusters
