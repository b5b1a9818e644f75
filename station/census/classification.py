"""Extend given labels to the unlabelled songs, by naive Bayes over position and theme."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from station.census.positions import assign_grid_cells
from station.census.site_songs import RADIUS_90_PER_SIGMA
from station.core.arrays import FloatArray, IntArray

MAX_BATCH_ELEMENT_COUNT = 1_000_000


@dataclass(frozen=True, kw_only=True)
class ClassificationParameters:
    """A kernel density of positions and a Dirichlet-categorical distribution of themes, for each label."""

    min_cell_size_m: float = 0.5
    max_cell_count: int = 600  # the cells grow until no more are occupied
    perch_sigma_m: float = 1.0  # added in quadrature to the position errors
    theme_pseudocount: float = 1.0
    label_discount: float = 0.9  # subtracted from a label's song count, so that one song attracts no others


CLASSIFICATION_PARAMETERS = ClassificationParameters()


class ClassifiedColumns(NamedTuple):
    """The columns of `SiteSongs` on which a classification depends."""

    x_m: FloatArray
    y_m: FloatArray
    error_m: FloatArray
    theme: IntArray


def classify_songs(
    songs: ClassifiedColumns,
    labels: IntArray,
    *,
    parameters: ClassificationParameters = CLASSIFICATION_PARAMETERS,
) -> tuple[IntArray, FloatArray]:
    """Return every song's label and its probability, which is 1 where the label is given.

    Args:
        labels: Non-negative codes, or -1 for a song to classify. If all are -1, they stay so.
    """
    is_labelled = labels >= 0
    result = labels.copy()
    probabilities = is_labelled.astype(np.float32)
    if is_labelled.all() or not is_labelled.any():
        return result, probabilities
    codes, label_indices = np.unique(labels[is_labelled], return_inverse=True)
    label_counts = np.bincount(label_indices)
    cells, position_likelihoods = _estimate_position_likelihoods(
        songs, np.flatnonzero(is_labelled), label_indices, parameters
    )

    themes = songs.theme.astype(np.int64) + 1
    theme_frequencies = np.bincount(themes) / len(themes)
    is_named = themes[is_labelled] > 0
    named_counts = np.bincount(label_indices[is_named], minlength=len(codes))
    pairs, pair_counts = np.unique(themes[is_labelled] * len(codes) + label_indices, return_counts=True)
    pair_themes, pair_labels = np.divmod(pairs, len(codes))

    # Songs with the same theme and cell are classified once, in the order of their themes.
    cell_count = len(position_likelihoods)
    keys, key_indices = np.unique((themes * cell_count + cells)[~is_labelled], return_inverse=True)
    best_indices = np.empty(len(keys), dtype=np.int64)
    best_probabilities = np.empty(len(keys))
    batch_size = max(1, MAX_BATCH_ELEMENT_COUNT // len(codes))
    for start in range(0, len(keys), batch_size):
        batch = slice(start, start + batch_size)
        key_themes, key_cells = np.divmod(keys[batch], cell_count)
        batch_themes, theme_rows = np.unique(key_themes, return_inverse=True)
        counts = np.outer(parameters.theme_pseudocount * theme_frequencies[batch_themes], np.ones(len(codes)))
        is_used = np.isin(pair_themes, batch_themes)
        counts[np.searchsorted(batch_themes, pair_themes[is_used]), pair_labels[is_used]] += pair_counts[
            is_used
        ]
        theme_likelihoods = counts / (named_counts + parameters.theme_pseudocount)
        theme_likelihoods[batch_themes == 0] = 1
        scores = position_likelihoods[key_cells] * theme_likelihoods[theme_rows]
        scores *= label_counts - parameters.label_discount
        best_indices[batch] = scores.argmax(axis=1)
        best_probabilities[batch] = scores.max(axis=1) / scores.sum(axis=1)
    result[~is_labelled] = codes[best_indices[key_indices]]
    probabilities[~is_labelled] = best_probabilities[key_indices]
    return result, probabilities


def _estimate_position_likelihoods(
    songs: ClassifiedColumns,
    labelled_rows: IntArray,
    label_indices: IntArray,
    parameters: ClassificationParameters,
) -> tuple[IntArray, FloatArray]:
    """Return each song's grid cell (the last if it is unlocated), and the densities (cells, labels)."""
    is_located = ~np.isnan(songs.x_m)
    x_m = songs.x_m[is_located].astype(np.float64)
    y_m = songs.y_m[is_located].astype(np.float64)
    located_cells = assign_grid_cells(x_m, y_m, parameters.min_cell_size_m, parameters.max_cell_count)
    song_counts = np.bincount(located_cells)
    cell_count = len(song_counts)
    cells = np.full(len(is_located), cell_count)
    cells[is_located] = located_cells
    label_count = int(label_indices.max()) + 1
    likelihoods = np.ones((cell_count + 1, label_count))
    if not cell_count:
        return cells, likelihoods

    centres_m = (np.bincount(located_cells, x_m) + 1j * np.bincount(located_cells, y_m)) / song_counts
    errors_m = np.bincount(located_cells, np.nan_to_num(songs.error_m[is_located])) / song_counts
    variances_m2 = (errors_m / RADIUS_90_PER_SIGMA) ** 2 + parameters.perch_sigma_m**2 / 2
    pair_variances_m2 = variances_m2[:, None] + variances_m2
    # A Student's t kernel with two degrees of freedom, whose tails tolerate gross errors.
    kernel = (1 + np.abs(centres_m[:, None] - centres_m) ** 2 / (2 * pair_variances_m2)) ** -2
    kernel /= pair_variances_m2
    counts = np.bincount(cells[labelled_rows] * label_count + label_indices, minlength=likelihoods.size)
    counts = counts.reshape(likelihoods.shape)[:-1]
    mean_densities = kernel @ song_counts / song_counts.sum()
    # A label with no located song takes the density of all songs.
    likelihoods[:-1] = (kernel @ counts + 1e-3 * mean_densities[:, None]) / (counts.sum(axis=0) + 1e-3)
    return cells, likelihoods
