"""Fitting a song with other birds in the background."""

import dataclasses

import numpy as np
import pytest

from station.core.constants import SAMPLE_RATE_HZ
from station_tools.fitting.song_fit import fit_song
from station_tools.fitting.theme_fit import fit_theme
from station_tools.synthesis.syrinx import synthesize_song
from station_tools.synthesis.theme import Syllable, Theme
from support.scenes import write_audio

BAND_HZ = (1000, 10_000)


def create_sweep(start_s, duration_s, hz, level_db=0, **fields):
    return Syllable(
        start_s=start_s, duration_s=duration_s, gesture="linear", hz=hz, loudness_db=(level_db,), **fields
    )


SONG = (
    create_sweep(0.4, 0.25, (4400, 4500)),
    create_sweep(0.9, 0.3, (5500, 3000)),
    create_sweep(1.4, 0.04, (6500, 4000), repeats=6, period_s=0.08),
)
SOFT_NOTE = create_sweep(1.98, 0.08, (3300, 3700), -20)
BACKGROUND_NOTES = (create_sweep(0.45, 0.1, (2800, 3000), -20), create_sweep(0.95, 0.1, (1800, 2000), -20))


def record_syllables(*syllables):
    waveform = synthesize_song(Theme(syllables=syllables))
    waveform = np.pad(waveform, (0, 3 * SAMPLE_RATE_HZ - len(waveform)))
    return waveform + np.random.default_rng(1).normal(0, 0.001, len(waveform)).astype(np.float32)


def assert_syllables_match(theme, expected):
    assert [syllable.start_s for syllable in theme.syllables] == pytest.approx(
        [syllable.start_s for syllable in expected], abs=0.015
    )
    assert [syllable.repeats for syllable in theme.syllables] == [syllable.repeats for syllable in expected]


def test_a_soft_note_is_retained_where_no_other_bird_sings():
    fit = fit_song(record_syllables(*SONG, SOFT_NOTE), BAND_HZ)
    assert_syllables_match(fit.theme, [*SONG, SOFT_NOTE])
    assert max(fit.measure_quality().syllable_errors) < 0.15


def test_a_note_at_the_level_of_other_birds_is_omitted_and_would_have_a_high_error():
    fit = fit_song(record_syllables(*SONG, SOFT_NOTE, *BACKGROUND_NOTES), BAND_HZ)
    assert_syllables_match(fit.theme, SONG)
    assert len(fit.omitted_notes) == 1
    *song_errors, note_error = (
        dataclasses.replace(fit, theme=Theme(syllables=(*SONG, SOFT_NOTE))).measure_quality().syllable_errors
    )
    assert max(song_errors) < 0.15
    assert note_error > 0.7


@pytest.mark.parametrize(
    "soft_syllable",
    [
        create_sweep(0.01, 0.3, (5500, 3000), -20),  # repeats the second syllable
        create_sweep(2.0, 0.05, (3200, 5000), -20, repeats=5, period_s=0.1),
    ],
)
def test_a_soft_repeat_or_trill_is_retained_at_the_level_of_other_birds(soft_syllable):
    fit = fit_song(record_syllables(*SONG, soft_syllable, *BACKGROUND_NOTES), BAND_HZ)
    assert_syllables_match(fit.theme, sorted([*SONG, soft_syllable], key=lambda syllable: syllable.start_s))


def test_a_trill_that_continues_during_the_song_is_omitted():
    trill = create_sweep(0.1, 0.05, (1900, 2400), -16, repeats=25, period_s=0.1)
    assert_syllables_match(fit_song(record_syllables(*SONG, trill), BAND_HZ).theme, SONG)


def test_a_whistle_that_overlaps_one_syllable_and_runs_into_a_trill_is_omitted():
    whistle = create_sweep(1.1, 0.305, (6500, 6500), -13)
    assert_syllables_match(fit_song(record_syllables(*SONG, whistle), BAND_HZ).theme, SONG)


@pytest.mark.parametrize(
    ("level_db", "is_recurrent", "is_retained", "has_warning"),
    [(-9, False, False, False), (-9, True, True, False), (0, False, True, True)],
)
def test_a_soft_syllable_that_no_other_rendition_has_is_omitted(
    tmp_path, caplog, level_db, is_recurrent, is_retained, has_warning
):
    note = create_sweep(0.72, 0.1, (7000, 7500), level_db)
    other_waveform = record_syllables(*SONG, *[note] * is_recurrent)[SAMPLE_RATE_HZ // 4 :]
    paths = [
        write_audio(tmp_path / "a.wav", record_syllables(*SONG, note)),
        write_audio(tmp_path / "b.wav", other_waveform),
    ]
    result = fit_theme(paths, BAND_HZ)
    assert result.renditions[1].is_same_theme
    assert_syllables_match(result.theme, [SONG[0], *[note] * is_retained, *SONG[1:]])
    assert len(result.renditions[0].fit.omitted_notes) == (0 if is_retained else 1)
    assert ("delete it from the theme" in caplog.text) == has_warning


def test_a_missing_syllable_raises_the_spectrogram_error():
    fit = fit_song(record_syllables(*SONG), BAND_HZ)
    assert fit.measure_quality().spectrogram_error < 0.03
    incomplete_fit = dataclasses.replace(fit, theme=Theme(syllables=fit.theme.syllables[::2]))
    assert incomplete_fit.measure_quality().spectrogram_error > 0.15
