"""The similarity of two embeddings, by cross-correlation along time."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from station.core.arrays import FloatArray, IntArray
from station.dsp.scaling import NORM_EPSILON
from station.identification.features import BAND_COUNT

# 0.28 s. A segment may shift by one step against the previous one, so tempo may differ by 4%.
# Trained classifiers depend on this length.
SEGMENT_STEPS = 24


@dataclass(frozen=True, kw_only=True)
class SimilarityParameters:
    """Tuned on rendered scenes and the real recordings of docs/measurements.md. A step is 11.6 ms."""

    sharpening_weight: float = 0.35  # of the neighbouring bands in `compute_detail_similarity`


SIMILARITY_PARAMETERS = SimilarityParameters()


def compute_similarity(query: FloatArray, template: FloatArray) -> float:
    """Return the peak cross-correlation of two embeddings, allowing for a difference in tempo.

    The template is cut into segments, and dynamic programming finds the lags with the largest summed
    correlation, where consecutive lags differ by at most one step. The result is not symmetric.

    Args:
        query: Shape (query steps, features), with unit norm.
        template: Shape (template steps, features), with unit norm.

    Returns:
        About 1 for identical songs, and near 0 for unrelated ones.
    """
    return float(align_segments(query, template)[0].sum())


def align_segments(query: FloatArray, template: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return the terms of `compute_similarity`, one per segment, and the query's step at which each starts.

    A segment may start before the query, or after it.
    """
    correlations = _correlate_segments(query, template, SEGMENT_STEPS)
    path_scores = correlations.copy()
    for previous, current in itertools.pairwise(path_scores):
        current[1:-1] += np.maximum(np.maximum(previous[:-2], previous[2:]), previous[1:-1])
    lag_indices = [int(path_scores[-1].argmax())]
    for scores in path_scores[-2::-1]:
        lowest = max(0, lag_indices[-1] - 1)
        lag_indices.append(lowest + int(scores[lowest : lag_indices[-1] + 2].argmax()))
    segment_indices = np.arange(len(correlations))
    lags = np.array(lag_indices[::-1])
    starts = lags + 1 + (segment_indices - len(correlations)) * SEGMENT_STEPS
    return correlations[segment_indices, lags], starts


def compute_similarity_matrix(embeddings: Sequence[FloatArray]) -> FloatArray:
    """Return `compute_similarity` of all pairs, averaged over both directions so that it is symmetric.

    Args:
        embeddings: One per song, each of shape (steps, features). Their lengths may differ.

    Returns:
        Shape (songs, songs).
    """
    similarities = np.empty((len(embeddings), len(embeddings)))
    for row, query in enumerate(embeddings):
        similarities[row] = [compute_similarity(query, template) for template in embeddings]
    return (similarities + similarities.T) / 2


def compute_detail_similarity(
    query: FloatArray, template: FloatArray, *, parameters: SimilarityParameters = SIMILARITY_PARAMETERS
) -> float:
    """Return the cosine similarity of the spectral detail, where the two overlap at the best lag.

    This separates near-duplicate themes, which differ by a fraction of a band in pitch, or in tempo.

    Args:
        query: Shape (query steps, columns): the ridge layer, or a whole embedding.
        template: Shape (template steps, columns).
    """
    query = _sharpen_bands(query, parameters.sharpening_weight)
    template = _sharpen_bands(template, parameters.sharpening_weight)
    correlations = _correlate_segments(query, template, len(template))[0]
    lag = int(correlations.argmax()) - (len(template) - 1)
    query_overlap = query[max(0, lag) : lag + len(template)]
    template_overlap = template[max(0, -lag) : len(query) - lag]
    norm_product = np.linalg.norm(query_overlap) * np.linalg.norm(template_overlap)
    return float(correlations.max() / (norm_product + NORM_EPSILON))


def _sharpen_bands(values: FloatArray, weight: float) -> FloatArray:
    """Subtract `weight` times both neighbouring bands from each band."""
    sharpened = values.copy()
    weighted = weight * values
    for columns, stride in ((slice(BAND_COUNT), 1), (slice(BAND_COUNT, None), 2)):
        sharpened[:, columns][:, stride:] -= weighted[:, columns][:, :-stride]
        sharpened[:, columns][:, :-stride] -= weighted[:, columns][:, stride:]
    return sharpened


def _correlate_segments(query: FloatArray, template: FloatArray, segment_steps: int) -> FloatArray:
    """Cross-correlate each segment of the template with the query.

    Returns:
        Shape (segments, lags). Column `segments * segment_steps - 1` aligns the two first steps.
    """
    segment_count = math.ceil(len(template) / segment_steps)
    row_count = segment_count * segment_steps
    lag_count = row_count + len(query)
    # Each diagonal of the matrix of dot products is one lag. The matrix is written with rows of
    # lag_count - 1 and read with rows of lag_count, which turns the diagonals into columns.
    buffer = np.zeros(row_count * lag_count, np.float32)
    padded_products = buffer[: row_count * (lag_count - 1)].reshape(row_count, lag_count - 1)
    padded_products[: len(template), row_count - 1 :] = template @ query.T
    correlations: FloatArray = buffer.reshape(segment_count, segment_steps, lag_count).sum(axis=1)
    return correlations
