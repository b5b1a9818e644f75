"""The species descriptor's invariances, and its behaviour on degenerate input."""

import numpy as np
import pytest

from station.identification.features import SongFeatures
from station.identification.species_descriptor import compute_species_descriptor
from support.songs import BAND_HZ, synthesize_sweeps

RISING_HZ = (3000, 6000)
LEVEL_HZ = (7000, 7000)


def describe_audio(waveform):
    return compute_species_descriptor(SongFeatures.from_audio(waveform, BAND_HZ))


def compute_cosine(first_waveform, second_waveform):
    first, second = map(describe_audio, (first_waveform, second_waveform))
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


def test_it_depends_on_the_notes_but_hardly_on_their_order_gain_or_margins():
    song = synthesize_sweeps([RISING_HZ, LEVEL_HZ] * 3)
    assert compute_cosine(song, synthesize_sweeps([LEVEL_HZ, RISING_HZ] * 3)) > 0.97
    assert compute_cosine(song, 0.01 * song) > 0.999
    assert compute_cosine(song, np.concatenate([np.resize(song[:4000], 60_000), song])) > 0.97
    assert compute_cosine(song, synthesize_sweeps([RISING_HZ[::-1], (2500, 2500)] * 3)) < 0.85


@pytest.mark.parametrize("sample_count", [1, 500, 44_100, 400_000])
def test_any_length_gives_a_finite_vector_of_one_size_and_silence_gives_zeros(sample_count):
    descriptor = describe_audio(np.random.default_rng(1).normal(size=sample_count))
    assert descriptor.shape == (3996,)
    assert np.isfinite(descriptor).all()
    assert not describe_audio(np.zeros(sample_count)).any()
