"""Pitch tracking and song fitting, on signals with known contours."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import signal

from station.core.constants import SAMPLE_RATE_HZ
from station_tools.fitting.notes import HOP_S
from station_tools.fitting.pitch_tracking import track_notes
from station_tools.fitting.song_fit import FitError, compute_contour, fit_song
from station_tools.fitting.spectrogram import Spectrogram
from station_tools.fitting.variation import estimate_variation
from station_tools.synthesis.repertoire import generate_rendition
from station_tools.synthesis.syrinx import synthesize_song
from station_tools.synthesis.theme import Syllable, Theme, Variation
from support.scenes import generate_theme, record_scene

BAND_HZ = (1000, 10_000)
SONG_START_S = 0.3
PROPAGATION_DELAY_S = 15.03 / 343.2


def record_theme(theme, **habitat):
    waveform = synthesize_song(theme)
    duration_s = len(waveform) / SAMPLE_RATE_HZ + 1
    return record_scene([(SONG_START_S, waveform, (15, 0, 2))], duration_s, [[0, 0, 1]], **habitat)[0]


def concatenate_contours(theme):
    contours = [compute_contour(syllable) for syllable in theme.syllables]
    times_s = np.concatenate([times_s.ravel() for times_s, _ in contours])
    pitch_hz = np.concatenate([np.tile(pitch_hz, len(times_s)) for times_s, pitch_hz in contours])
    return times_s, pitch_hz


def test_pitch_tracking_recovers_the_times_and_frequencies_of_chirps():
    chirps = [(0.2, 3000, 5000), (0.6, 7000, 4000)]  # start_s, start_hz, end_hz
    duration_s = 0.2
    waveform = np.random.default_rng(1).normal(0, 0.01, SAMPLE_RATE_HZ).astype(np.float32)
    times_s = np.arange(int(duration_s * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ
    for start_s, start_hz, end_hz in chirps:
        start = int(start_s * SAMPLE_RATE_HZ)
        waveform[start : start + len(times_s)] += 0.3 * signal.chirp(times_s, start_hz, duration_s, end_hz)
    original = waveform.copy()

    for note, (start_s, start_hz, end_hz) in zip(
        track_notes(Spectrogram.from_audio(waveform, BAND_HZ)), chirps, strict=True
    ):
        frame_times_s = np.arange(note.start_frame, note.stop_frame) * HOP_S - start_s
        assert frame_times_s[[0, -1]] == pytest.approx([0, duration_s], abs=0.005)
        expected_hz = start_hz + (end_hz - start_hz) * frame_times_s / duration_s
        assert note.pitch_hz[5:-5] == pytest.approx(expected_hz[5:-5], rel=0.005)
        assert np.median(note.tonality) > 0.95
    assert np.array_equal(waveform, original)


def test_each_gesture_and_a_trill_are_recovered_in_noise_and_reverberation():
    syllables = (
        Syllable(start_s=0.0, duration_s=0.25, gesture="linear", hz=(3500, 5000)),
        Syllable(start_s=0.35, duration_s=0.3, gesture="sinusoidal", hz=(3600, 5200), phase_deg=(0, 400)),
        Syllable(start_s=0.75, duration_s=0.25, gesture="exponential", hz=(6000, 3000)),
        Syllable(start_s=1.1, duration_s=0.3, gesture="free", hz=(4000, 4000, 4000, 5500, 4200, 4200, 3300)),
        Syllable(start_s=1.5, duration_s=0.05, gesture="linear", hz=(6500, 4000), repeats=8, period_s=0.08),
    )
    fit = fit_song(record_theme(Theme(syllables=syllables), reverberation_db=-12), BAND_HZ)
    for fitted, expected in zip(fit.theme.syllables, syllables, strict=True):
        assert fitted.gesture == expected.gesture
        assert fitted.buzz is None
        assert fitted.repeats == expected.repeats
        assert fitted.period_s == pytest.approx(expected.period_s, abs=0.001)
    assert fit.theme.variation == Variation()
    quality = fit.measure_quality()
    assert quality.median_error < 0.01
    assert quality.spectrogram_error < 0.1


@pytest.mark.parametrize("theme_number", range(5))
def test_the_fitted_contour_is_within_one_percent_of_the_true_contour(theme_number):
    theme = generate_theme(theme_number)
    fitted_theme = fit_song(record_theme(theme, reverberation_db=-8, rt60_s=0.6), BAND_HZ).theme
    times_s, expected_hz = concatenate_contours(theme)
    fitted_hz = np.interp(times_s + SONG_START_S + PROPAGATION_DELAY_S, *concatenate_contours(fitted_theme))
    assert np.median(np.abs(fitted_hz / expected_hz - 1)) < 0.01


@pytest.mark.parametrize("pitch_deviation", [0.005, 0.03])
def test_pitch_variation_is_estimated_from_recorded_renditions(pitch_deviation):
    rng = np.random.default_rng(1)
    theme = replace(generate_theme(0), variation=Variation(pitch=pitch_deviation))
    reference, *renditions = (
        fit_song(record_theme(generate_rendition(theme, rng)), BAND_HZ).theme for _ in range(9)
    )
    assert pitch_deviation / 2.5 < estimate_variation(reference, renditions).pitch < 2 * pitch_deviation


def test_a_recording_longer_than_a_song_is_rejected():
    with pytest.raises(FitError, match="exceeds 29 s"):
        fit_song(np.zeros(30 * SAMPLE_RATE_HZ, np.float32), BAND_HZ)
