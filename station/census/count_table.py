"""Sparse tables of counts, and the marginal likelihoods of their rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from station.core.arrays import FloatArray, IntArray


def compute_log_gamma(values: FloatArray) -> FloatArray:
    """Return ln Γ of positive values within 4e-4, by Stirling's series after two recurrences."""
    shifted = values + 2
    series = (shifted - 0.5) * np.log(shifted) - shifted + 0.918939 + 1 / (12 * shifted)
    return np.asarray(series - np.log(values * (values + 1)))


def compute_pooling_term(first: FloatArray, second: FloatArray, prior: FloatArray | float) -> FloatArray:
    """Return ln of Γ(prior + first + second) Γ(prior) / (Γ(prior + first) Γ(prior + second))."""
    terms = compute_log_gamma(np.stack([first + second, np.zeros_like(first), first, second]) + prior)
    return np.asarray(terms[0] + terms[1] - terms[2] - terms[3])


def expand_ranges(starts: IntArray, lengths: IntArray) -> tuple[IntArray, IntArray]:
    """Concatenate ranges of integers. Return the index of each element's range, and the element."""
    owners = np.repeat(np.arange(len(starts)), lengths)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(lengths) + lengths)[owners]


@dataclass(frozen=True, kw_only=True)
class CountTable:
    """The non-zero entries of a matrix, sorted by row and column."""

    rows: IntArray
    columns: IntArray
    counts: FloatArray
    shape: tuple[int, int]

    @classmethod
    def from_entries(
        cls, rows: IntArray, columns: IntArray, counts: FloatArray | None, shape: tuple[int, int]
    ) -> Self:
        """Sum `counts`, or ones, by row and column. Entries with a negative index are skipped."""
        is_valid = (rows >= 0) & (columns >= 0)
        keys = rows[is_valid].astype(np.int64) * shape[1] + columns[is_valid]
        weights = np.ones(len(keys)) if counts is None else counts[is_valid]
        if shape[0] * shape[1] <= 4 * len(keys) + 4096:
            sums = np.bincount(keys, weights)
            keys = np.flatnonzero(sums)
            sums = sums[keys]
        else:
            keys, indices = np.unique(keys, return_inverse=True)
            sums = np.bincount(indices, weights)
        rows, columns = (indices.astype(np.int32) for indices in np.divmod(keys, max(1, shape[1])))
        return cls(rows=rows, columns=columns, counts=sums.astype(np.float64), shape=shape)

    @cached_property
    def row_totals(self) -> FloatArray:
        """The sum of each row."""
        return np.bincount(self.rows, self.counts, self.shape[0]).astype(np.float64)

    @cached_property
    def column_frequencies(self) -> FloatArray:
        """Each column's share of all counts, smoothed so that none is 0."""
        totals = np.bincount(self.columns, self.counts, self.shape[1])
        return (totals + 0.01) / (totals.sum() + 0.01)

    @cached_property
    def row_lengths(self) -> IntArray:
        """The number of entries in each row."""
        return np.bincount(self.rows, minlength=self.shape[0])

    @cached_property
    def _keys(self) -> IntArray:
        return self.rows.astype(np.int64) * self.shape[1] + self.columns

    def merge_rows(self, labels: IntArray, label_count: int) -> Self:
        """Return the sums of the rows that have each label. Rows labelled -1 are dropped."""
        return self.from_entries(labels[self.rows], self.columns, self.counts, (label_count, self.shape[1]))

    def get_counts(self, rows: IntArray, columns: IntArray) -> FloatArray:
        """Return the counts at valid indices, which are broadcast."""
        keys = rows.astype(np.int64) * self.shape[1] + columns
        if self.shape[0] * self.shape[1] <= 16 * keys.size:
            dense: FloatArray = np.bincount(self._keys, self.counts, self.shape[0] * self.shape[1]).astype(
                float
            )
            return np.take(dense, keys)
        if not len(self.counts):
            return np.zeros(keys.shape)
        indices = np.minimum(np.searchsorted(self._keys, keys), len(self.counts) - 1)
        return np.where(self._keys[indices] == keys, self.counts[indices], 0)

    def list_entries(self, rows: IntArray) -> tuple[IntArray, IntArray]:
        """Return, for every entry of each of `rows`, its index into `rows` and its index in the table."""
        return expand_ranges(np.searchsorted(self.rows, rows.astype(self.rows.dtype)), self.row_lengths[rows])

    def find_top_columns(self, rank_count: int = 1) -> IntArray:
        """Return each row's columns by descending count, padded with -1; shape (rows, rank_count)."""
        order = np.lexsort((-self.counts, self.rows))
        ranks = np.arange(len(order)) - (np.cumsum(self.row_lengths) - self.row_lengths)[self.rows]
        is_top = ranks < rank_count
        top_columns = np.full((self.shape[0], rank_count), -1)
        top_columns[self.rows[is_top], ranks[is_top]] = self.columns[order[is_top]]
        return top_columns

    def transpose_axes(self) -> Self:
        """Return the table with rows and columns exchanged."""
        return self.from_entries(self.columns, self.rows, self.counts, (self.shape[1], self.shape[0]))

    def compare_rows(
        self, first: IntArray, second: IntArray, prior: FloatArray, concentration: float, scales: FloatArray
    ) -> FloatArray:
        """Return the log Bayes factor that two rows are drawn from one categorical distribution, not two.

        Args:
            prior: The Dirichlet parameter of each column.
            concentration: The sum of the Dirichlet parameters, with those of columns that were not observed.
            scales: For each pair, a factor on both rows' counts.
        """
        is_first_shorter = self.row_lengths[first] <= self.row_lengths[second]
        pairs, entries = self.list_entries(np.where(is_first_shorter, first, second))
        other_counts = self.get_counts(
            np.where(is_first_shorter, second, first)[pairs], self.columns[entries]
        )
        shared = np.flatnonzero(other_counts)
        pairs = pairs[shared]
        entries = entries[shared]
        gains = compute_pooling_term(
            scales[pairs] * self.counts[entries],
            scales[pairs] * other_counts[shared],
            prior[self.columns[entries]],
        )
        totals = self.row_totals
        normalizers = compute_pooling_term(scales * totals[first], scales * totals[second], concentration)
        return np.bincount(pairs, gains, len(first)) - normalizers
