"""Separation of two known sources. All input arrays are read-only, so a step that modifies them fails."""

import math
from dataclasses import replace

import numpy as np
import pytest

from station.core.channel_faults import ChannelFaultKind
from station.localization.localizer import Localizer
from station.localization.masks import estimate_reverberation_tail
from station.localization.separation import SourceSeparator, adapt_noise_floor
from station.localization.sources import (
    assign_masks,
    extract_source,
    mark_interference,
    suppress_source,
)
from support.free_field import (
    BAND,
    NOISE_SIGMA,
    TEMPERATURE,
    add_noise,
    compute_normalized_stft,
    compute_weighted_stft,
    create_geometry,
    create_noise_floor,
    make_read_only,
    simulate_source,
    synthesize_chirp,
)

POSITIONS_M = [(4, 2.5, 1.2), (-5, -3, 2)]
WAVEFORMS = [synthesize_chirp(2500, 5000), 0.4 * synthesize_chirp(9000, 6500)]
SOURCE_AUDIO = [simulate_source(*source) for source in zip(WAVEFORMS, POSITIONS_M, strict=True)]
AUDIO = add_noise(sum(SOURCE_AUDIO))
NOISE_FLOOR = create_noise_floor(4)
IS_LOW_BAND = BAND.frequencies_hz < 5750
ARRAY_FIELDS = ("spectrum", "noise_floor", "snr", "coherence", "time_frequency_mask")


@pytest.fixture(scope="module")
def localizer():
    return Localizer(create_geometry())


@pytest.fixture(scope="module")
def sources(localizer):
    separated = SourceSeparator(AUDIO, NOISE_FLOOR, BAND).separate_sources(localizer, TEMPERATURE)
    for source in separated:
        for field in ARRAY_FIELDS:
            make_read_only(getattr(source, field))
    return separated


def assert_sources_equal(actual, expected):
    assert actual.tdoa_estimate.result == expected.tdoa_estimate.result
    for field in ARRAY_FIELDS:
        assert np.array_equal(getattr(actual, field), getattr(expected, field))


def compute_spectrogram(waveform):
    return np.abs(compute_normalized_stft(waveform[None].astype(np.float32))[0]) ** 2


def test_both_sources_are_localized_strongest_first(sources):
    for source, expected_m in zip(sources, POSITIONS_M, strict=True):
        position = source.tdoa_estimate.result.position
        assert math.dist((position.x, position.y), expected_m[:2]) < position.error_m < 0.4


def test_each_mask_holds_the_energy_of_its_source_and_none_of_the_other(sources):
    for source_index, source in enumerate(sources):
        for waveform_index, waveform in enumerate(WAVEFORMS):
            powers = compute_spectrogram(waveform)
            masked_fraction = powers[source.time_frequency_mask].sum() / powers.sum()
            assert masked_fraction == pytest.approx(float(source_index == waveform_index), abs=0.01)


def test_each_waveform_matches_its_source_with_the_array_gain(sources):
    for source, waveform in zip(sources, WAVEFORMS, strict=True):
        actual = np.sqrt(compute_spectrogram(source.reconstruct_waveform(slice(None), BAND)))
        expected = 2 * np.sqrt(compute_spectrogram(waveform))  # 6 dB from 4 channels
        is_active = expected > 5
        assert np.linalg.norm((actual - expected)[is_active]) < 0.1 * np.linalg.norm(expected)
        assert (actual[~is_active] ** 2).mean() < 1.5


def test_repeated_calls_give_identical_sources(localizer, sources):
    separator = SourceSeparator(AUDIO, NOISE_FLOOR, BAND)
    strongest = separator.extract_strongest_source(localizer, TEMPERATURE)
    for _ in range(2):
        for actual, expected in zip(separator.separate_sources(localizer, TEMPERATURE), sources, strict=True):
            assert_sources_equal(actual, expected)
    assert_sources_equal(separator.extract_strongest_source(localizer, TEMPERATURE), strongest)
    assert strongest.tdoa_estimate.result == sources[0].tdoa_estimate.result


def test_a_single_source_is_not_split(localizer):
    separator = SourceSeparator(add_noise(SOURCE_AUDIO[0]), NOISE_FLOOR, BAND)
    assert len(separator.separate_sources(localizer, TEMPERATURE)) == 1


def test_an_unlocated_source_reports_the_dead_channels(localizer):
    audio = AUDIO * np.array([1, 0, 0, 1], np.float32)[:, None]
    (source,) = SourceSeparator(audio, NOISE_FLOOR, BAND).separate_sources(localizer, TEMPERATURE)
    faults = source.tdoa_estimate.result.channel_faults
    assert {number: fault.kind for number, fault in faults.items()} == dict.fromkeys(
        [2, 3], ChannelFaultKind.DEAD
    )


def test_suppression_removes_only_the_extracted_source(sources):
    tail_snr = make_read_only(np.zeros_like(sources[0].snr))
    source = extract_source(AUDIO, NOISE_FLOOR, sources[0].tdoa_estimate, tail_snr, BAND)
    source_tail_snr = make_read_only(
        estimate_reverberation_tail(source.snr, source.time_frequency_mask, BAND)
    )
    stft = compute_weighted_stft(AUDIO)
    residual_stft = suppress_source(stft, source, source_tail_snr, BAND)
    for is_in_band, expected_fraction in [(IS_LOW_BAND, 0), (~IS_LOW_BAND, 1)]:
        energy_fraction = np.var(residual_stft[..., is_in_band]) / np.var(stft[..., is_in_band])
        assert energy_fraction == pytest.approx(expected_fraction, abs=0.01)


def test_contested_bins_are_assigned_to_the_more_coherent_source(sources):
    contested_mask = make_read_only(np.ones_like(sources[0].time_frequency_mask))
    contested = [replace(source, time_frequency_mask=contested_mask) for source in sources]
    first, second = assign_masks(contested, BAND)
    is_first = compute_spectrogram(WAVEFORMS[0]) > 100
    is_second = compute_spectrogram(WAVEFORMS[1]) > 100
    assert first.time_frequency_mask[is_first].all()
    assert second.time_frequency_mask[is_second].all()
    assert not first.time_frequency_mask[is_second].any()
    assert not second.time_frequency_mask[is_first].any()


def test_interference_is_limited_to_the_noise_floor(sources):
    first, _ = mark_interference(sources, BAND)
    assert not first.interference_mask[first.time_frequency_mask].any()
    assert first.interference_mask[compute_spectrogram(WAVEFORMS[1]) > 100].all()

    def reconstruct_waveform(magnitude, interference_mask):
        spectrum = np.zeros_like(first.spectrum)
        spectrum[:, BAND.bins] = magnitude
        source = replace(first, spectrum=make_read_only(spectrum), interference_mask=interference_mask)
        return source.reconstruct_waveform(slice(None), BAND)

    expected = reconstruct_waveform(np.where(first.interference_mask, 1, 10), None)
    np.testing.assert_allclose(reconstruct_waveform(10, first.interference_mask), expected, atol=1e-6)


@pytest.mark.parametrize(("gain", "expected_gain"), [(0.1, 0.4), (0.7, 0.7), (1, 1), (3, 1.3)])
def test_noise_floor_follows_the_broadband_gain_within_its_range(gain, expected_gain):
    noise_power = 3 / 8 * NOISE_SIGMA**2
    powers = np.random.default_rng(0).exponential(gain * noise_power, (4, 800, len(BAND.frequencies_hz)))
    noise_floor = adapt_noise_floor(NOISE_FLOOR, make_read_only(powers), BAND)
    assert noise_floor / NOISE_FLOOR == pytest.approx(expected_gain, rel=0.03)
