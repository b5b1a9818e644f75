"""The synthesis, variation and fitting of buzzes."""

import dataclasses

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import signal

from station.core.constants import SAMPLE_RATE_HZ
from station_tools.fitting.song_fit import fit_song
from station_tools.fitting.theme_fit import MAX_ADEQUATE_ERROR
from station_tools.fitting.variation import estimate_variation
from station_tools.synthesis.rendering import RecordingConditions, apply_recording_conditions
from station_tools.synthesis.repertoire import generate_chingolo_theme, generate_rendition
from station_tools.synthesis.syrinx import synthesize_song
from station_tools.synthesis.theme import Buzz, Syllable, Theme, Variation, read_theme, write_theme

BAND_HZ = (1000, 10_000)
TIMES_S = np.arange(int(0.3 * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ


def create_theme(**buzz_fields):
    buzz = Buzz(**{"rate_hz": 200, "depth_hz": (600,)} | buzz_fields)
    return Theme(
        syllables=(Syllable(start_s=0, duration_s=0.3, gesture="linear", hz=(5000, 5000), buzz=buzz),)
    )


def record_waveform(waveform, reverberation_s=0.3):
    conditions = RecordingConditions(distance_m=5, reverberation_s=reverberation_s, snr_db=30)
    return apply_recording_conditions(
        np.pad(waveform, SAMPLE_RATE_HZ // 5), conditions, np.random.default_rng(1)
    )


def generate_modulated_tone(rate_hz, depth_hz, amplitude_depth=0):
    """Return a buzz at 5 kHz that is independent of the syrinx model."""
    phases = 2 * np.pi * rate_hz * TIMES_S
    carrier = np.sin(2 * np.pi * 5000 * TIMES_S + depth_hz / rate_hz * np.sin(phases))
    return (carrier * (1 + amplitude_depth * np.sin(phases))).astype(np.float32)


@pytest.mark.parametrize("noise", [0, 1])
def test_a_synthetic_buzz_has_the_centre_and_width_of_its_fields(noise):
    frequencies_hz, powers = signal.periodogram(synthesize_song(create_theme(noise=noise)), SAMPLE_RATE_HZ)
    powers *= np.abs(frequencies_hz - 5000) < 2500
    centre_hz = np.average(frequencies_hz, weights=powers)
    assert centre_hz == pytest.approx(5000, rel=0.02)
    assert np.average((frequencies_hz - centre_hz) ** 2, weights=powers) ** 0.5 == pytest.approx(
        600 / 2**0.5, rel=0.15
    )


def test_amplitude_modulation_gives_sidebands_at_the_rate():
    waveform = synthesize_song(create_theme(depth_hz=(0,), amplitude_depth=0.8))
    frequencies_hz, powers = signal.periodogram(waveform, SAMPLE_RATE_HZ)
    lower, carrier, upper = (powers[np.abs(frequencies_hz - hz) < 50].sum() for hz in (4800, 5000, 5200))
    assert [lower / carrier, upper / carrier] == pytest.approx([0.4**2, 0.4**2], rel=0.1)


@pytest.mark.parametrize(("rate_hz", "depth_hz"), [(90, 400), (150, 1000), (250, 600), (400, 700)])
def test_frequency_modulation_is_recovered_and_a_whistle_in_its_place_has_a_high_error(rate_hz, depth_hz):
    fit = fit_song(record_waveform(generate_modulated_tone(rate_hz, depth_hz)), BAND_HZ)
    (syllable,) = fit.theme.syllables
    assert syllable.buzz.rate_hz == pytest.approx(rate_hz, rel=0.03)
    assert np.mean(syllable.buzz.depth_hz) == pytest.approx(depth_hz, rel=0.25)
    assert np.mean(syllable.hz) == pytest.approx(5000, rel=0.04)  # the ground reflection tilts the spectrum
    assert fit.measure_quality().syllable_errors[0] < MAX_ADEQUATE_ERROR
    whistle_fit = dataclasses.replace(fit, theme=Theme(syllables=(replace(syllable, buzz=None),)))
    assert whistle_fit.measure_quality().syllable_errors[0] > MAX_ADEQUATE_ERROR


def test_amplitude_modulation_is_recovered():
    (syllable,) = fit_song(record_waveform(generate_modulated_tone(180, 0, 0.9)), BAND_HZ).theme.syllables
    assert syllable.buzz.rate_hz == pytest.approx(180, rel=0.03)
    assert syllable.buzz.amplitude_depth > 0.6


def test_a_band_of_noise_is_a_noisy_buzz():
    sections = signal.butter(6, (4200, 5800), "bandpass", fs=SAMPLE_RATE_HZ, output="sos")
    noise = signal.sosfilt(sections, np.random.default_rng(1).normal(size=len(TIMES_S))).astype(np.float32)
    syllables = fit_song(record_waveform(noise), BAND_HZ).theme.syllables
    assert max(syllables, key=lambda syllable: syllable.duration_s).buzz.noise > 0.6


@pytest.mark.parametrize("seed", range(5))
def test_reverberant_whistles_and_trills_are_not_buzzes(seed):
    waveform = synthesize_song(generate_chingolo_theme(np.random.default_rng(seed)))
    assert not any(
        syllable.buzz for syllable in fit_song(record_waveform(waveform, 1.0), BAND_HZ).theme.syllables
    )


def test_the_variation_of_a_buzz_is_recovered_from_its_renditions():
    rng = np.random.default_rng(1)
    theme = replace(create_theme(), variation=Variation(buzz_rate=0.05, buzz_depth=0.2))
    variation = estimate_variation(create_theme(), [generate_rendition(theme, rng) for _ in range(300)])
    # The reference does not vary here, whereas the estimator assumes that both songs of a pair do.
    assert [variation.buzz_rate, variation.buzz_depth] == pytest.approx(
        np.array([0.05, 0.2]) / 2**0.5, rel=0.2
    )


def test_the_renditions_of_an_extreme_buzz_are_valid_and_survive_a_yaml_round_trip(tmp_path):
    theme = create_theme(rate_hz=1000, depth_hz=(3000, 0), amplitude_depth=1, noise=0.5)
    theme = replace(theme, syllables=(replace(theme.syllables[0], hz=(500, 12_000)),))
    for seed in range(5):
        rendition = generate_rendition(theme, np.random.default_rng(seed))
        write_theme(rendition, tmp_path / "theme.yaml")
        assert read_theme(tmp_path / "theme.yaml").syllables[0].buzz == rendition.syllables[0].buzz
        assert np.isfinite(synthesize_song(rendition)).all()
