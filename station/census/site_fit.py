"""Empirical Bayes estimates of the repertoire size, perch number, territory size and theme sharing."""

from dataclasses import replace

import numpy as np

from station.census.count_table import CountTable
from station.census.model import ModelParameters
from station.census.partition import Partition
from station.core.arrays import FloatArray

# These limit the weight of one bird.
MAX_FITTED_BOUT_COUNT = 20
MAX_FITTED_PERCH_COUNT = 4
MAX_FITTED_PAIR_COUNT = 2000  # the most concurrent pairs of clusters
VARIANCE_FLOOR_M2 = 4.0  # added to each territory's variance before its logarithm is taken


def fit_parameters(partition: Partition, parameters: ModelParameters) -> ModelParameters:
    """Return `parameters` with the site's own values, each shrunk towards the given one."""
    degrees_of_freedom = np.minimum(
        partition.count_effective_perches(parameters.perches_per_day) - 1, MAX_FITTED_PERCH_COUNT
    )
    variances_m2 = partition.spreads_m2 * (1 + 1 / np.maximum(degrees_of_freedom, 0.3)) + VARIANCE_FLOOR_M2
    log_variance = np.average(
        np.log(np.append(variances_m2, parameters.territory_sigma_m**2)),
        weights=np.append(degrees_of_freedom, parameters.sigma_prior_weight),
    )
    shares = partition.sample.themes
    theme_products = partition.sum_clusters(np.bincount(shares.rows, shares.counts**2, shares.shape[0]))
    weight = parameters.concentration_prior_weight
    perch_concentration = _fit_concentration(
        partition.perches, partition.bout_counts, parameters.perch_concentration, weight
    )
    return replace(
        parameters,
        theme_concentration=_fit_concentration(
            partition.themes, theme_products, parameters.theme_concentration, weight
        ),
        perch_concentration=float(
            np.clip(
                perch_concentration, parameters.min_perch_concentration, parameters.max_perch_concentration
            )
        ),
        known_theme_fraction=_fit_theme_sharing(partition, parameters),
        territory_sigma_m=float(np.exp(log_variance / 2)),
    )


def _fit_theme_sharing(partition: Partition, parameters: ModelParameters) -> float:
    """Return how often concurrent clusters sing the same theme, relative to two random bouts of the site."""
    themes = partition.themes
    table = partition.concurrency_tables[0]
    totals = themes.row_totals[table.rows] * themes.row_totals[table.columns]
    strongest = np.argsort(-table.counts * (table.rows != table.columns), kind="stable")[
        :MAX_FITTED_PAIR_COUNT
    ]
    strongest = strongest[(totals * (table.rows != table.columns))[strongest] > 0]
    weights = np.minimum(table.counts[strongest] / parameters.min_separation_weight, 1)
    pairs, entries = themes.list_entries(table.rows[strongest])
    products = themes.counts[entries] * themes.get_counts(
        table.columns[strongest[pairs]], themes.columns[entries]
    )
    observed = (products * (weights / totals[strongest])[pairs]).sum()
    expected = weights.sum() * (themes.column_frequencies**2).sum()
    prior_weight = parameters.sharing_prior_weight
    # The gain allows for sharing being local, while most concurrent birds are not neighbours.
    fraction = (parameters.sharing_gain * observed + prior_weight * parameters.known_theme_fraction) / (
        expected + prior_weight
    )
    return float(np.clip(fraction, parameters.known_theme_fraction, 1))


def _fit_concentration(
    table: CountTable, self_products: FloatArray, prior: float, prior_weight: float
) -> float:
    """Estimate a concentration c from the rate 1 / (1 + c) at which two bouts of a bird share a column.

    Unlike the number of distinct columns, this rate is hardly affected by rare errors.

    Args:
        self_products: Per row, the part of its squared counts that comes from pairing a bout with itself.
    """
    totals = table.row_totals
    rates = (np.bincount(table.rows, table.counts**2, len(totals)) - self_products) / np.maximum(
        totals * (totals - 1), 1
    )
    weights = np.clip(totals - 1, 0, MAX_FITTED_BOUT_COUNT)
    return (
        1 / float(np.average(np.append(rates, 1 / (1 + prior)), weights=np.append(weights, prior_weight))) - 1
    )
