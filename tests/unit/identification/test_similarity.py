"""Similarity of embeddings under time shifts and tempo changes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate

from station.identification.encoder import EMBEDDING_WIDTH
from station.identification.features import BAND_COUNT
from station.identification.similarity import (
    SEGMENT_STEPS,
    compute_detail_similarity,
    compute_similarity,
    compute_similarity_matrix,
)


def normalize_embedding(values):
    return (values / np.linalg.norm(values)).astype(np.float32)


def generate_embedding(seed, step_count=96):
    return normalize_embedding(np.random.default_rng(seed).normal(size=(step_count, EMBEDDING_WIDTH)))


def delay_embedding(embedding, step_count):
    return np.pad(embedding, ((step_count, 3), (0, 0)))


@given(st.integers(0, 999), st.integers(1, 80), st.integers(0, 40))
def test_similarity_is_invariant_to_a_time_shift(seed, step_count, delay_steps):
    embedding = generate_embedding(seed, step_count)
    delayed = delay_embedding(embedding, delay_steps)
    assert compute_similarity(delayed, embedding) == pytest.approx(1, abs=1e-5)
    assert compute_detail_similarity(delayed, embedding) == pytest.approx(1, abs=1e-5)


def test_a_template_of_one_segment_gives_the_peak_of_scipys_cross_correlation():
    query = generate_embedding(0, 60)
    template = generate_embedding(1, SEGMENT_STEPS)
    padded_query = np.pad(query, ((SEGMENT_STEPS, SEGMENT_STEPS), (0, 0)))
    expected = correlate(padded_query, template, mode="valid").max()
    assert compute_similarity(query, template) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("inserted_steps", "expected"), [(1, 1.0), (6, 0.25)])
def test_tempo_may_differ_by_one_step_per_segment(inserted_steps, expected):
    template = generate_embedding(0, 4 * SEGMENT_STEPS)
    slower = np.concatenate([np.pad(part, ((0, inserted_steps), (0, 0))) for part in np.split(template, 4)])
    assert compute_similarity(slower, template) == pytest.approx(expected, abs=0.03)


def test_unrelated_embeddings_have_a_similarity_near_zero():
    assert 0 <= compute_similarity(generate_embedding(0), generate_embedding(1)) < 0.05


def test_detail_similarity_is_the_cosine_of_the_sharpened_bands_where_they_overlap():
    query = generate_embedding(0)[:, :BAND_COUNT]
    template = query[20:70] + generate_embedding(1, 50)[:, :BAND_COUNT]
    first, second = (correlate(values, [[-0.35, 1, -0.35]], "same") for values in (query[20:70], template))
    expected = (first * second).sum() / np.linalg.norm(first) / np.linalg.norm(second)
    assert compute_detail_similarity(query, template) == pytest.approx(expected, abs=1e-5)
    assert compute_detail_similarity(template, query) == pytest.approx(expected, abs=1e-5)


def test_the_similarity_matrix_is_the_mean_of_both_directions():
    original = generate_embedding(0)
    slower = np.insert(original, [24, 48, 72], 0, axis=0)
    embeddings = [original, generate_embedding(1, 30), slower]
    forward = compute_similarity(embeddings[0], embeddings[2])
    backward = compute_similarity(embeddings[2], embeddings[0])
    matrix = compute_similarity_matrix(embeddings)
    assert forward < backward - 0.01
    assert matrix.shape == (3, 3)
    assert matrix[0, 2] == (forward + backward) / 2
    np.testing.assert_array_equal(matrix, matrix.T)
    np.testing.assert_allclose(np.diag(matrix), 1, atol=1e-5)


def test_the_similarity_matrix_of_no_songs_is_empty():
    assert compute_similarity_matrix([]).shape == (0, 0)


def test_inputs_are_not_modified():
    embedding = generate_embedding(0)
    compute_similarity_matrix([embedding, embedding])
    compute_detail_similarity(embedding, embedding)
    np.testing.assert_array_equal(embedding, generate_embedding(0))
