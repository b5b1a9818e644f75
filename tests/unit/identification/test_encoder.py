"""The Siamese encoder: tiling, energy balance, mean subtraction and quantization."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d

from station.identification.encoder import (
    EMBEDDING_WIDTH,
    EncoderParameters,
    SiameseEncoder,
    dequantize_embedding,
    quantize_embedding,
    subtract_running_mean,
)
from station.identification.features import BAND_COUNT, SongFeatures
from support.songs import BAND_HZ, synthesize_sweeps


@pytest.fixture(scope="module")
def features():
    return SongFeatures.from_audio(synthesize_sweeps([(3000, 6000), (7000, 4000)] * 4), BAND_HZ)


def test_the_embedding_has_unit_norm_with_over_half_of_its_energy_from_the_network(features):
    embedding = SiameseEncoder().compute_embedding(features)
    assert embedding.shape == (len(features.log_snr) // 2, EMBEDDING_WIDTH)
    assert np.sum(embedding[:, :BAND_COUNT] ** 2) == pytest.approx(0.45, abs=0.03)
    assert np.sum(embedding[:, BAND_COUNT:] ** 2) == pytest.approx(0.55, abs=0.03)


def test_tiled_inference_equals_inference_in_one_piece(features):
    expected = SiameseEncoder(parameters=EncoderParameters(tile_steps=1000)).compute_embedding(features)
    assert len(expected) > 2 * EncoderParameters().tile_steps
    np.testing.assert_allclose(SiameseEncoder().compute_embedding(features), expected, atol=1e-6)


def test_silence_has_a_zero_embedding():
    assert not SiameseEncoder().compute_embedding(SongFeatures.from_audio(np.zeros(10_000), BAND_HZ)).any()


def test_the_running_mean_equals_scipys_uniform_filter_away_from_the_edges():
    values = np.random.default_rng(0).normal(size=(100, 3))
    expected = values - uniform_filter1d(values, 45, axis=0)
    np.testing.assert_allclose(subtract_running_mean(values)[22:-22], expected[22:-22], atol=1e-6)


def test_the_quantization_error_is_about_half_a_step(features):
    embedding = SiameseEncoder().compute_embedding(features)
    restored = dequantize_embedding(quantize_embedding(embedding))
    np.testing.assert_allclose(restored, embedding, atol=0.6 * np.abs(embedding).max() / 127)
