"""The statistical model: the posterior log odds that two clusters of bouts are one bird.

They are the sum of a prior and of the log Bayes factors that docs/method.md states.
"""

import math
from dataclasses import dataclass

import numpy as np

from station.census.count_table import CountTable, compute_log_gamma
from station.census.partition import Partition
from station.core.arrays import FloatArray, IntArray

PAIR_BATCH_SIZE = 4096
MAX_LOST_THEME_RATIO = 0.12  # of a theme's expected count, which misnamed songs may account for
LOST_THEME_SIGNIFICANCE = 1 / 6
MIN_SUCCESSION_BOUT_COUNT = 2  # the evidence of a replacement starts here ...
FULL_SUCCESSION_BOUT_COUNT = 8  # ... and is complete here


@dataclass(frozen=True, kw_only=True)
class ModelParameters:
    """Tuned on rendered scenes, simulated seasons and the Ovenbird sites of docs/measurements.md."""

    # Priors of the four values that `fit_parameters` estimates for each site, and the priors' weights.
    theme_concentration: float = 0.6  # of a bird's Dirichlet process over themes
    perch_concentration: float = 1.5  # and over perches
    territory_sigma_m: float = 8.0  # deviation of a bird's perches from their centre, along one axis
    known_theme_fraction: float = 0.3  # of the base measure, on the themes that were heard at the site
    site_sigma_fraction: float = 0.35  # of the deviation of all bouts; the territory's prior if it is larger
    concentration_prior_weight: float = 6.0  # in bouts
    sigma_prior_weight: float = 3.0  # in perches
    sharing_prior_weight: float = 0.3  # in pairs of birds that share their theme
    sharing_gain: float = 2.0
    min_perch_concentration: float = 0.8
    max_perch_concentration: float = 3.0  # with more, disjoint perches would count in favour of one bird
    fit_margin_log_odds: float = 1.5  # that the merges before the first fit need

    prior_log_odds: float = 1.9
    minority_log_odds: float = 0.2  # per e-fold ratio of sizes: few birds sing far less than their neighbours

    known_perch_fraction: float = 0.65
    period_concentration: float = 4.0
    species_concentration: float = 0.05
    max_effective_bout_count: float = 20.0  # more bouts make a small difference no more significant
    max_perch_log_factor: float = 6.0  # since neighbours and successors may use the same perches
    min_habit_log_factor: float = -7.5  # since one bird's themes may depend on its perch or on the date
    max_habit_log_factor: float = 16.0
    min_turnover: float = 0.22  # of the repertoire, both lost and gained, that marks a replacement
    turnover_log_factor: float = 11.0

    territory_shape: float = 1.5  # of the inverse-gamma distribution of a territory's variance
    max_effective_perch_count: float = 6.0
    perches_per_day: float = 0.5  # that count as independent
    excursion_log_probability: float = -5.0  # per perch
    excursion_scale: float = 9.0  # in territory deviations

    # Concurrency is negative binomial. For one bird its mean comes from misplaced songs alone.
    same_bird_fraction: float = 0.035  # of the concurrency that is expected of two birds
    same_bird_rate: float = 0.01  # and this much per bout
    same_bird_shape: float = 0.7
    two_bird_shape: float = 1.7
    max_exclusion_log_factor: float = 8.0  # since two birds may avoid singing together
    max_alternation_log_factor: float = 9.0  # since one bird may change its perch after every song
    min_separation_weight: float = 2.0  # from which a pair counts as heard apart


MODEL_PARAMETERS = ModelParameters()


def compute_merge_log_odds(
    partition: Partition, first: IntArray, second: IntArray, parameters: ModelParameters
) -> FloatArray:
    """Return the posterior log odds that the non-empty clusters of each pair are one bird."""
    log_odds = np.empty(len(first))
    for start in range(0, len(first), PAIR_BATCH_SIZE):
        batch = slice(start, start + PAIR_BATCH_SIZE)
        pairs = (partition, first[batch], second[batch], parameters)
        size_ratios = partition.bout_counts[first[batch]] / partition.bout_counts[second[batch]]
        prior = parameters.prior_log_odds + parameters.minority_log_odds * np.abs(np.log(size_ratios))
        habits, species = _compare_habits(*pairs)
        alternation, overlap = _compare_concurrency(*pairs)
        # Overlap and replacement refute one bird, however similar the clusters are otherwise.
        habits = np.minimum(habits, np.maximum(0, parameters.max_habit_log_factor + overlap))
        habits -= _measure_replacement(*pairs) * (parameters.turnover_log_factor + np.maximum(habits, 0))
        log_odds[batch] = prior + habits + species + _compare_territories(*pairs) + alternation + overlap
    return log_odds


def find_separated_pairs(partition: Partition, parameters: ModelParameters) -> IntArray:
    """Return the pairs of clusters that were concurrent too often for errors to explain, shape (pairs, 2)."""
    table = partition.concurrency_tables[0]
    alternation, overlap = partition.count_concurrency(table.rows, table.columns)
    min_sizes = np.minimum(partition.bout_counts[table.rows], partition.bout_counts[table.columns])
    is_separated = (
        alternation + overlap >= parameters.min_separation_weight + parameters.same_bird_rate * min_sizes
    )
    is_separated &= table.rows != table.columns
    return np.column_stack([table.rows[is_separated], table.columns[is_separated]])


def _compare_habits(
    partition: Partition, first: IntArray, second: IntArray, parameters: ModelParameters
) -> tuple[FloatArray, FloatArray]:
    """Return the log Bayes factor of the themes, perches and periods, and that of the species."""
    first_sizes = partition.bout_counts[first]
    second_sizes = partition.bout_counts[second]
    scales = 1 / (1 + (np.minimum(first_sizes, second_sizes) - 1) / parameters.max_effective_bout_count)

    def compare_rows(table: CountTable, concentration: float, known_fraction: float) -> FloatArray:
        prior = concentration * known_fraction * table.column_frequencies
        return table.compare_rows(first, second, prior, concentration, scales)

    # The Chinese restaurant process's prior odds offset one feature in which the clusters differ entirely.
    sizes = compute_log_gamma(scales * (first_sizes + second_sizes))
    sizes -= compute_log_gamma(scales * first_sizes) + compute_log_gamma(scales * second_sizes)
    themes = compare_rows(partition.themes, parameters.theme_concentration, parameters.known_theme_fraction)
    perches = compare_rows(partition.perches, parameters.perch_concentration, parameters.known_perch_fraction)
    periods = compare_rows(partition.periods, parameters.period_concentration, 1.0)
    species = compare_rows(partition.species, parameters.species_concentration, 1.0)
    # A bird may move during the season, so perches and periods count against it only once.
    context = np.minimum(perches, np.minimum(periods, 0) + parameters.max_perch_log_factor)
    habits = np.logaddexp(sizes + themes + context, parameters.min_habit_log_factor)
    # A common species is no evidence of one bird, and different ones outweigh all else.
    return habits, np.where(species < -1, 2 * species - sizes, 0)


def _measure_replacement(
    partition: Partition, first: IntArray, second: IntArray, parameters: ModelParameters
) -> FloatArray:
    """Return, from 0 to 1, how clearly one cluster follows the other with themes both lost and gained.

    Themes that are only gained are no sign of a new bird, since the library may learn a theme twice.
    """
    means, variances = partition.period_moments
    # This is about 2.4 for consecutive intervals of equal length, and 0 for identical ones.
    separations = np.abs(means[first] - means[second]) / np.sqrt(variances[first] + variances[second] + 0.3)
    dated_counts = np.minimum(partition.periods.row_totals[first], partition.periods.row_totals[second])
    weights = np.interp(dated_counts, [MIN_SUCCESSION_BOUT_COUNT, FULL_SUCCESSION_BOUT_COUNT], [0, 1])
    weights *= np.clip(separations - 1, 0, 1)
    pairs = np.flatnonzero(weights)
    lost_shares = _measure_lost_share(partition.themes, first[pairs], second[pairs])
    gained_shares = _measure_lost_share(partition.themes, second[pairs], first[pairs])
    weights[pairs] *= np.minimum(1, np.minimum(lost_shares, gained_shares) / parameters.min_turnover)
    return weights


def _measure_lost_share(themes: CountTable, first: IntArray, second: IntArray) -> FloatArray:
    """Return the share of each first cluster's bouts whose themes the second lacks, beyond chance."""
    pairs, entries = themes.list_entries(first)
    shares = themes.counts[entries] / themes.row_totals[first[pairs]]
    expected = shares * themes.row_totals[second[pairs]]
    is_lost = themes.get_counts(second[pairs], themes.columns[entries]) < MAX_LOST_THEME_RATIO * expected
    # The probability that all of a theme's bouts fall into the first cluster by chance.
    totals = themes.row_totals[first[pairs]]
    chances = (totals / (totals + themes.row_totals[second[pairs]])) ** themes.counts[entries]
    return np.bincount(
        pairs, shares * is_lost * np.maximum(0, 1 - chances / LOST_THEME_SIGNIFICANCE), len(first)
    )


def _compare_territories(
    partition: Partition, first: IntArray, second: IntArray, parameters: ModelParameters
) -> FloatArray:
    """Return the log Bayes factor that two clusters' perches scatter around one centre, not two.

    Perches are normal with an inverse-gamma variance. Lengths are in units of the site's territory size,
    in which the density of birds is taken as constant.
    """
    unit_m2 = parameters.territory_sigma_m**2 + (partition.errors_m2[first] + partition.errors_m2[second]) / 2
    counts = np.minimum(
        partition.count_effective_perches(parameters.perches_per_day), parameters.max_effective_perch_count
    )
    first_count = counts[first]
    second_count = counts[second]
    first_scatter = first_count * partition.spreads_m2[first] / unit_m2
    second_scatter = second_count * partition.spreads_m2[second] / unit_m2
    distances = (
        (partition.x_m[first] - partition.x_m[second]) ** 2
        + (partition.y_m[first] - partition.y_m[second]) ** 2
    ) / unit_m2
    count = first_count + second_count
    scatter = first_scatter + second_scatter + distances * first_count * second_count / count / 2
    shape = parameters.territory_shape

    def compute_log_marginal(count: FloatArray, scatter: FloatArray) -> FloatArray:
        exponent = shape + count - 1
        normalizer = shape * math.log(shape) - math.lgamma(shape) - np.log(count)
        return np.asarray(normalizer + compute_log_gamma(exponent) - exponent * np.log(shape + scatter))

    log_factors = (
        compute_log_marginal(count, scatter)
        - compute_log_marginal(first_count, first_scatter)
        - compute_log_marginal(second_count, second_scatter)
    )
    # Each perch of the smaller cluster may instead be an excursion, far outside the territory.
    excursion = parameters.excursion_log_probability * np.minimum(first_count, second_count)
    excursion -= 2 * np.log1p(distances / parameters.excursion_scale**2)
    return np.asarray(np.logaddexp(log_factors, excursion))


def _compare_concurrency(
    partition: Partition, first: IntArray, second: IntArray, parameters: ModelParameters
) -> tuple[FloatArray, FloatArray]:
    """Return the log likelihood ratios of one bird to two: of alternating bouts, and of overlapping songs."""
    alternation, overlap = partition.count_concurrency(first, second)
    expected = partition.predict_alternation(first, second)
    min_sizes = np.minimum(partition.bout_counts[first], partition.bout_counts[second])
    error_mean = parameters.same_bird_fraction * expected + parameters.same_bird_rate * (min_sizes + 5)

    def compute_log_ratio(observed: FloatArray, same_mean: FloatArray, extra_mean: FloatArray) -> FloatArray:
        same = _compute_negative_binomial(observed, same_mean, parameters.same_bird_shape)
        return same - _compute_negative_binomial(observed, same_mean + extra_mean, parameters.two_bird_shape)

    alternation_ratios = compute_log_ratio(alternation, error_mean, expected)
    # Birds may take turns, so the absence of overlap is no evidence.
    overlap_ratios = compute_log_ratio(overlap, error_mean / 2, np.maximum(expected, overlap) / 2)
    limits = (-parameters.max_alternation_log_factor, parameters.max_exclusion_log_factor)
    return np.clip(alternation_ratios, *limits), np.minimum(overlap_ratios, 0)


def _compute_negative_binomial(observed: FloatArray, mean: FloatArray, shape: float) -> FloatArray:
    """Return the log likelihood, without the term that depends on `observed` alone."""
    coefficients = compute_log_gamma(observed + shape) - math.lgamma(shape)
    return coefficients - shape * np.log1p(mean / shape) - observed * np.log1p(shape / mean)
