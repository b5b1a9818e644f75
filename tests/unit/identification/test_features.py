"""Spectrogram features: frequency mapping, invariances and serialization."""

import numpy as np
import pytest

from station.core.constants import SAMPLE_RATE_HZ
from station.identification.features import (
    BAND_COUNT,
    FEATURE_HOP_LENGTH,
    LAYER_COUNT,
    MAX_FRAME_COUNT,
    FeatureParameters,
    SongFeatures,
    select_feature_bins,
    select_n_fft,
)
from support.songs import BAND_HZ, synthesize_random_sweeps, synthesize_sweeps


@pytest.mark.parametrize(("max_hz", "n_fft"), [(2400, 2048), (2500, 1024), (4900, 512), (16_000, 512)])
def test_n_fft_is_the_largest_that_covers_the_band(max_hz, n_fft):
    assert select_n_fft((200, max_hz)) == n_fft


@pytest.mark.parametrize("band_index", [10, 30, 50])
def test_a_tone_is_the_maximum_of_its_band(band_index):
    frequency_hz = (2 * band_index + 2.5) * SAMPLE_RATE_HZ / 512
    features = SongFeatures.from_audio(synthesize_sweeps([(frequency_hz, frequency_hz)]), BAND_HZ)
    assert features.log_snr.sum(axis=0).argmax() == band_index
    assert features.feature_tensor[..., 0].sum(axis=0).argmax() == band_index


def test_bands_below_the_lower_limit_are_zero():
    waveform = synthesize_sweeps([(1500, 1500), (5000, 5000)])
    assert SongFeatures.from_audio(waveform, BAND_HZ).log_snr[:, :16].max() > 30
    assert not SongFeatures.from_audio(waveform, (3000, 10_000)).log_snr[:, :16].any()


@pytest.mark.parametrize("gain", [2**-8, 2**4])
def test_features_are_invariant_to_gain(gain):
    waveform = synthesize_random_sweeps(0)
    expected = SongFeatures.from_audio(waveform, BAND_HZ)
    features = SongFeatures.from_audio(gain * waveform, BAND_HZ)
    np.testing.assert_array_equal(features.log_snr, expected.log_snr)
    np.testing.assert_allclose(features.feature_tensor, expected.feature_tensor, atol=1e-6)


def test_the_dynamic_range_is_limited():
    parameters = FeatureParameters(min_noise_to_peak_ratio=1e-2)
    features = SongFeatures.from_audio(synthesize_random_sweeps(0), BAND_HZ, parameters=parameters)
    np.testing.assert_allclose(features.noise_floor, 1e-2, rtol=1e-6)
    assert features.log_snr.max() == pytest.approx(4 * np.log(100), abs=2)


def test_serialization_is_lossless():
    features = SongFeatures.from_audio(synthesize_random_sweeps(0), BAND_HZ)
    restored = SongFeatures.from_bytes(features.to_bytes())
    np.testing.assert_array_equal(restored.log_snr, features.log_snr, strict=True)
    np.testing.assert_array_equal(restored.feature_tensor, features.feature_tensor, strict=True)


@pytest.mark.parametrize(
    ("serialized", "message"), [(b"", "no features"), (b"\3x", "version 3, not 1"), (b"\1xyz", "damaged")]
)
def test_invalid_bytes_are_rejected(serialized, message):
    with pytest.raises(ValueError, match=message):
        SongFeatures.from_bytes(serialized)


def test_short_silence_gives_an_even_number_of_zero_frames():
    feature_tensor = SongFeatures.from_audio(np.zeros(3), BAND_HZ).feature_tensor
    assert feature_tensor.shape == (16, BAND_COUNT, LAYER_COUNT)
    assert not feature_tensor.any()


def test_a_long_song_is_cropped_to_its_strongest_window():
    powers = np.ones((8 * SAMPLE_RATE_HZ // FEATURE_HOP_LENGTH, 2 * BAND_COUNT), np.float32)
    powers[10:30, 40] = 1e3
    powers[-50:-30, 60] = 1e4
    features = SongFeatures.from_powers(powers, BAND_HZ)
    assert len(features.log_snr) == MAX_FRAME_COUNT // 2 * 2
    burst_frame_counts = (features.log_snr > 20).sum(axis=0)
    assert burst_frame_counts[20] == 0
    assert burst_frame_counts[30] == pytest.approx(20, abs=2)


def test_inputs_are_not_modified():
    waveform = synthesize_random_sweeps(0)
    powers = np.ones((40, 2 * BAND_COUNT), np.float32)
    SongFeatures.from_audio(waveform, BAND_HZ)
    SongFeatures.from_powers(powers, BAND_HZ)
    np.testing.assert_array_equal(waveform, synthesize_random_sweeps(0))
    assert (powers == 1).all()


@pytest.mark.parametrize("band_hz", [(11_000, 13_000), (1000, 10_001), (1000, 16_000), (20, 22_050)])
def test_the_bins_of_a_high_band_cover_it(band_hz):
    n_fft, start_bin = select_feature_bins(band_hz)
    bin_hz = 44_100 / n_fft
    assert start_bin * bin_hz <= band_hz[0] + 2 * bin_hz
    assert band_hz[1] <= (start_bin + 2 * BAND_COUNT) * bin_hz
    assert SongFeatures.from_audio(np.ones(9000), band_hz).log_snr.shape[1] == BAND_COUNT


def test_features_that_end_at_10_khz_are_refused_for_a_high_band():
    high_band_hz = (1000, 14_000)
    waveform = np.random.default_rng(0).normal(size=9000)
    serialized = SongFeatures.from_audio(waveform, high_band_hz).to_bytes()
    assert SongFeatures.from_bytes(serialized, high_band_hz).to_bytes() == serialized
    with pytest.raises(ValueError, match="version 1, not 2"):
        SongFeatures.from_bytes(SongFeatures.from_audio(waveform, (1000, 10_000)).to_bytes(), high_band_hz)
