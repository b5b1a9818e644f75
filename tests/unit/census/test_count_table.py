"""Sparse counts and their marginal likelihoods, against scipy."""

import numpy as np
import pytest
from scipy import special

from station.census.count_table import CountTable, compute_log_gamma


def test_log_gamma_equals_scipys():
    values = np.geomspace(1e-9, 1e7, 200)
    assert compute_log_gamma(values) == pytest.approx(special.gammaln(values), abs=4e-4)


@pytest.mark.parametrize("column_count", [6, 5000])
def test_the_bayes_factor_of_two_rows_is_a_ratio_of_dirichlet_multinomial_marginals(column_count):
    rng = np.random.default_rng(1)
    rows = rng.integers(3, size=40)
    columns = rng.integers(6, size=40)
    prior = rng.uniform(0.1, 1, column_count) / column_count
    dense = np.zeros((3, column_count))
    np.add.at(dense, (rows, columns), 1)

    def compute_marginal(counts):
        normalizer = special.gammaln(prior.sum()) - special.gammaln(prior.sum() + counts.sum())
        return normalizer + (special.gammaln(prior + counts) - special.gammaln(prior)).sum()

    table = CountTable.from_entries(rows, columns, None, dense.shape)
    (actual,) = table.compare_rows(np.array([0]), np.array([2]), prior, prior.sum(), np.ones(1))
    expected = compute_marginal(dense[0] + dense[2]) - compute_marginal(dense[0]) - compute_marginal(dense[2])
    assert actual == pytest.approx(expected, abs=0.005)
