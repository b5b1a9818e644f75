"""The posterior probability that a bout belongs to each cluster, given the other bouts."""

from dataclasses import dataclass

import numpy as np

from station.census.count_table import CountTable
from station.census.model import ModelParameters
from station.census.partition import Partition
from station.census.positions import Positions, compute_density
from station.core.arrays import BoolArray, FloatArray, IntArray

BATCH_SIZE = 8192
CANDIDATE_COUNT = 4  # clusters that are tried for sharing the bout's perch, and as many for its theme


@dataclass(frozen=True, kw_only=True)
class AssignmentParameters:
    """The error rates of a bout's features."""

    misnamed_probability: float = 0.03
    wrong_species_probability: float = 0.01
    perch_area_m2: float = 20.0  # beyond the area of the position error
    alternation_log_factor: float = -1.0  # per unit of weight with other bouts of the cluster
    misplaced_probability: float = 0.3  # of an unreliable bout
    false_fraction: float = 0.3  # of the unreliable single songs


ASSIGNMENT_PARAMETERS = AssignmentParameters()


@dataclass(frozen=True, kw_only=True)
class BoutFeatures:
    """The bouts to assign."""

    member: IntArray  # the index in the partition's sample, or -1
    positions: Positions
    perch: IntArray
    theme: IntArray
    period: IntArray
    themes: CountTable
    species: CountTable
    misplaced_probability: FloatArray
    false_weight: FloatArray  # the prior weight of belonging to no cluster, in bouts


def assign_bouts(
    partition: Partition, bouts: BoutFeatures, model: ModelParameters, parameters: AssignmentParameters
) -> tuple[IntArray, FloatArray]:
    """Return each bout's most probable cluster, or -1 for none, and the probability of that."""
    predictor = _BoutPredictor(partition, bouts, model, parameters)
    by_perch = np.hstack(
        [
            predictor.perches.transpose_axes().find_top_columns(CANDIDATE_COUNT),
            _find_nearest_clusters(partition, bouts),
        ]
    )
    by_theme = partition.themes.transpose_axes().find_top_columns(CANDIDATE_COUNT)
    by_theme = np.vstack([by_theme, np.full(CANDIDATE_COUNT, -1)])
    member_clusters = np.append(partition.labels, -1)
    labels = np.empty(len(bouts.perch), dtype=np.int32)
    probabilities = np.empty(len(labels), dtype=np.float32)
    for start in range(0, len(labels), BATCH_SIZE):
        rows = np.arange(start, min(start + BATCH_SIZE, len(labels)))
        current_clusters = member_clusters[bouts.member[rows]]
        # The first column stands for no cluster.
        columns = [
            np.full(len(rows), -1),
            current_clusters,
            by_perch[bouts.perch[rows]],
            by_theme[bouts.theme[rows]],
        ]
        clusters = np.sort(np.column_stack(columns), axis=1)
        is_distinct = np.diff(clusters, axis=1, prepend=-1) > 0
        indices, _ = np.nonzero(is_distinct)
        candidates = clusters[is_distinct]
        # A bout is left out of its own cluster's counts, unless it is the only one.
        is_current = (candidates == current_clusters[indices]) & (partition.bout_counts[candidates] > 1)
        weights = np.zeros(clusters.shape)
        weights[is_distinct] = (
            np.exp(predictor.compute_log_weights(rows[indices], candidates, is_current)) + 1e-300
        )
        weights[:, 0] = bouts.false_weight[rows]
        labels[rows] = clusters[rows - start, weights.argmax(axis=1)]
        probabilities[rows] = weights.max(axis=1) / weights.sum(axis=1)
    return labels, probabilities


class _BoutPredictor:
    """The clusters' posterior predictive distributions, relative to those of the whole site."""

    def __init__(
        self,
        partition: Partition,
        bouts: BoutFeatures,
        model: ModelParameters,
        parameters: AssignmentParameters,
    ) -> None:
        self._partition = partition
        self._bouts = bouts
        self._model = model
        self._parameters = parameters
        sample = partition.sample
        shape = (partition.cluster_count, int(bouts.perch.max()) + 1)
        self.perches = CountTable.from_entries(partition.labels, sample.perch, None, shape)
        pairs = sample.concurrency
        self._alternation = CountTable.from_entries(  # row 0 is for the bouts outside the sample
            np.r_[pairs.first, pairs.second] + 1,
            partition.labels[np.r_[pairs.second, pairs.first]],
            np.tile(pairs.alternation, 2),
            (len(sample) + 1, partition.cluster_count),
        )

    def compute_log_weights(self, bout: IntArray, cluster: IntArray, is_current: BoolArray) -> FloatArray:
        """Return the log of prior weight times likelihood ratio, for pairs of a bout and a cluster."""
        partition = self._partition
        bouts = self._bouts
        parameters = self._parameters
        sizes = partition.bout_counts[cluster] - is_current
        log_weights = np.log(sizes * self._compute_position_ratios(bout, cluster, is_current))
        for known, shares, concentration, error_probability in (
            (
                partition.themes,
                bouts.themes,
                self._model.theme_concentration,
                parameters.misnamed_probability,
            ),
            (
                partition.species,
                bouts.species,
                self._model.species_concentration,
                parameters.wrong_species_probability,
            ),
        ):
            pairs, entries = shares.list_entries(bout)
            ratios = _compute_code_ratios(
                known,
                cluster[pairs],
                shares.columns[entries],
                is_current[pairs] * shares.counts[entries],
                is_current[pairs],
                concentration,
            )
            log_ratios = np.log(ratios + error_probability * (1 - ratios))
            log_weights += np.bincount(pairs, shares.counts[entries] * log_ratios, len(bout))
        periods = bouts.period[bout]
        dated = np.flatnonzero((periods >= 0) & (periods < partition.periods.shape[1]))
        log_weights[dated] += np.log(
            _compute_code_ratios(
                partition.periods,
                cluster[dated],
                periods[dated],
                1.0 * is_current[dated],
                is_current[dated],
                self._model.period_concentration,
            )
        )
        alternation = self._alternation.get_counts(bouts.member[bout] + 1, cluster)
        return np.asarray(log_weights + parameters.alternation_log_factor * alternation)

    def _compute_position_ratios(
        self, bout: IntArray, cluster: IntArray, is_current: BoolArray
    ) -> FloatArray:
        """A bout is on a known perch, on a new one in the territory, or misplaced anywhere at the site."""
        partition = self._partition
        model = self._model
        positions = self._bouts.positions.select_rows(bout)
        errors_m2 = positions.variances_m2
        site = partition.sample.positions
        site_offsets_m2 = (positions.x_m - site.x_m.mean()) ** 2 + (positions.y_m - site.y_m.mean()) ** 2
        site_densities = compute_density(
            site_offsets_m2, site.spread_m2 + 4 * model.territory_sigma_m**2 + errors_m2
        )
        offsets_m2 = (positions.x_m - partition.x_m[cluster]) ** 2 + (
            positions.y_m - partition.y_m[cluster]
        ) ** 2
        variances_m2 = (model.territory_sigma_m**2 + partition.spreads_m2[cluster]) / 2 + errors_m2
        perch_counts = self.perches.get_counts(cluster, self._bouts.perch[bout]) - is_current
        densities = perch_counts / (self._parameters.perch_area_m2 + 4 * np.pi * errors_m2)
        densities += model.perch_concentration * compute_density(offsets_m2, variances_m2)
        ratios = (
            densities
            / (partition.bout_counts[cluster] - is_current + model.perch_concentration)
            / site_densities
        )
        return np.add(ratios, self._bouts.misplaced_probability[bout] * (1 - ratios))


def _compute_code_ratios(
    table: CountTable,
    cluster: IntArray,
    codes: IntArray,
    own_counts: FloatArray,
    is_current: BoolArray,
    concentration: float,
) -> FloatArray:
    """Return the codes' predictive probabilities in clusters, divided by their frequencies at the site."""
    counts = np.maximum(table.get_counts(cluster, codes) - own_counts, 0)
    totals = np.maximum(table.row_totals[cluster] - is_current, 0)
    return np.divide(counts / table.column_frequencies[codes] + concentration, totals + concentration)


def _find_nearest_clusters(partition: Partition, bouts: BoutFeatures) -> IntArray:
    """Return the clusters whose centres are nearest to each perch, shape (perches, at most 3)."""
    counts = np.maximum(np.bincount(bouts.perch), 1)
    perches_m = (
        np.bincount(bouts.perch, bouts.positions.x_m) + 1j * np.bincount(bouts.perch, bouts.positions.y_m)
    ) / counts
    centres_m = partition.x_m + 1j * partition.y_m
    rank_count = min(3, partition.cluster_count)
    batches = np.array_split(perches_m, 1 + len(perches_m) // 256)
    return np.vstack(
        [
            np.argpartition(np.abs(batch[:, None] - centres_m), rank_count - 1)[:, :rank_count]
            for batch in batches
        ]
    )
