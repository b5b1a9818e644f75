"""The quantized descriptors and their index, against a direct circular cross-correlation."""

import numpy as np
import pytest

from station.identification.coarse_search import (
    BIN_COUNT,
    DESCRIPTOR_BYTES,
    FFT_LENGTH,
    CandidateIndex,
    compute_coarse_descriptor,
)
from station.identification.encoder import EMBEDDING_WIDTH
from station.identification.features import BAND_COUNT


def generate_embedding(seed):
    return np.random.default_rng(seed).standard_normal((96, EMBEDDING_WIDTH), np.float32)


def compute_exact_spectrum(embedding):
    pooled = embedding[:, BAND_COUNT:].reshape(-1, 2, BAND_COUNT // 2, 2, 2).sum(axis=(1, 3))
    spectrum = np.fft.rfft(pooled.reshape(-1, BAND_COUNT), FFT_LENGTH, axis=0)[:BIN_COUNT]
    return spectrum / np.linalg.norm(spectrum)


@pytest.fixture(scope="module")
def descriptors():
    return [compute_coarse_descriptor(generate_embedding(seed)) for seed in range(150)]


def test_the_peaks_are_those_of_the_unquantized_spectra(descriptors):
    query = sum(generate_embedding(seed) / (1 + seed) for seed in range(4))
    indices, peaks = CandidateIndex(descriptors).find_candidates(compute_coarse_descriptor(query), 8)
    spectra = np.array([compute_exact_spectrum(generate_embedding(index)) for index in indices])
    cross_spectra = (spectra * compute_exact_spectrum(query).conj()).sum(axis=2)
    expected = np.fft.irfft(cross_spectra, FFT_LENGTH, norm="ortho").max(axis=1)
    assert indices[:4].tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(peaks, expected, atol=0.03 * expected[0])


@pytest.mark.parametrize("template_count", [20, 150])
@pytest.mark.parametrize("delay_steps", [0, 7, 200])
def test_a_delayed_template_ranks_first(descriptors, template_count, delay_steps):
    query = np.pad(generate_embedding(template_count - 3), ((delay_steps, 3), (0, 0)))
    index = CandidateIndex(descriptors[:template_count])
    candidates, _ = index.find_candidates(compute_coarse_descriptor(query), 4)
    assert candidates[0] == template_count - 3
    assert len(set(candidates)) == 4


def test_a_reserved_template_is_returned_however_many_others_are_nearer(descriptors):
    query = compute_coarse_descriptor(generate_embedding(0) + generate_embedding(90) / 2)
    index = CandidateIndex([descriptors[0]] * 60 + descriptors[60:], np.arange(150) >= 60)
    first, second, third = index.find_candidates(query, 3, reserved_count=1)[0]
    assert max(first, second) < 60
    assert third == 90


def test_silence_correlates_with_nothing(descriptors):
    silence = compute_coarse_descriptor(np.zeros((8, EMBEDDING_WIDTH), np.float32))
    assert not CandidateIndex(descriptors).find_candidates(silence, 4)[1].any()


def test_the_descriptors_of_a_full_library_take_about_10_mb(descriptors):
    assert len(descriptors[0]) == DESCRIPTOR_BYTES < 11e6 / 4200
