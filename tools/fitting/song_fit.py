"""Fit the syllables of one recorded song: pitch tracking, focal bird selection, trills and gestures."""

import dataclasses
from dataclasses import dataclass
from itertools import chain
from statistics import fmean
from typing import Self

import numpy as np
from msgspec.structs import replace

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station_tools.fitting.buzzes import fit_buzz, is_buzz_preferred
from station_tools.fitting.focal_bird import select_focal_song
from station_tools.fitting.gestures import fit_syllable
from station_tools.fitting.notes import HOP_S, Note
from station_tools.fitting.pitch_tracking import track_notes, track_residual_notes
from station_tools.fitting.spectrogram import Spectrogram
from station_tools.fitting.spectrogram_error import SpectrogramComparison
from station_tools.fitting.trills import NoteGroup, group_trills, separate_trill_repeats
from station_tools.synthesis.theme import MAX_SONG_S, Syllable, Theme

MAX_DURATION_S = MAX_SONG_S - 1
MIN_VOICED_S = 0.05  # summed over the notes
MIN_TONALITY = 0.6  # amplitude-weighted mean of `Note.tonality`
MAX_NOTE_COUNT = 500
# A song of low tonality is accepted only if buzzes reproduce it.
LOW_TONALITY = 0.85
MAX_LOW_TONALITY_ERROR = 0.5
BROADBAND_MESSAGE = (
    "it is broadband, with no single pitch to track; use a song of whistles, trills and buzzes"
)


class FitError(Exception):
    """The syrinx model cannot represent a recording. The message gives the cause and the remedy."""


@dataclass(frozen=True, kw_only=True)
class FitQuality:
    """The errors of a fit. `spectrogram_error` and `syllable_errors` run from 0 to 1."""

    median_error: float  # relative, between the gestures and the tracked pitch
    spectrogram_error: float
    syllable_errors: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class SongFit:
    """The theme fitted to one song, with the default variation."""

    theme: Theme
    notes: list[Note]  # of the focal bird
    omitted_notes: list[Note]  # of other birds or other songs
    spectrogram: Spectrogram
    background_db: FloatArray  # the level of other birds in each bin of `spectrogram`

    def omit_syllable(self, syllable: Syllable) -> Self:
        """Return the fit without one of its syllables, whose notes become omitted notes."""
        times_s, _ = compute_contour(syllable)
        middle_frames = times_s.mean(axis=1) / HOP_S
        notes: list[Note] = []
        omitted_notes = list(self.omitted_notes)
        for note in self.notes:
            is_omitted = ((note.start_frame <= middle_frames) & (middle_frames < note.stop_frame)).any()
            (omitted_notes if is_omitted else notes).append(note)
        theme = replace(
            self.theme, syllables=tuple(other for other in self.theme.syllables if other is not syllable)
        )
        return dataclasses.replace(self, theme=theme, notes=notes, omitted_notes=omitted_notes)

    def measure_quality(self) -> FitQuality:
        """Synthesize the theme, and compare it with the recording."""
        comparison = SpectrogramComparison.from_theme(self.spectrogram, self.theme)
        return FitQuality(
            median_error=_compute_median_error(self.theme, self.notes),
            spectrogram_error=comparison.compute_song_error(),
            syllable_errors=tuple(
                comparison.compute_syllable_error(syllable, self.background_db)
                for syllable in self.theme.syllables
            ),
        )


def fit_song(waveform: FloatArray, band_hz: tuple[float, float]) -> SongFit:
    """Fit a mono waveform. Times are from its first sample, so the synthetic song is aligned with it.

    Raises:
        FitError: If the waveform is too long, has no notes above the noise floor, or is not tonal.
    """
    if len(waveform) > MAX_DURATION_S * SAMPLE_RATE_HZ:
        raise FitError(f"its duration exceeds {MAX_DURATION_S:g} s; trim it to one song")
    spectrogram = Spectrogram.from_audio(waveform, band_hz)
    notes = track_notes(spectrogram)
    if len(notes) > MAX_NOTE_COUNT:  # checked first, since notes are compared in pairs
        raise FitError(f"it has more than {MAX_NOTE_COUNT} notes; trim it to one song")
    notes = separate_trill_repeats(notes)
    song = select_focal_song(spectrogram, notes, track_residual_notes(spectrogram, notes)) if notes else None
    if not song or sum(note.frame_count for note in song.notes) * HOP_S < MIN_VOICED_S:
        raise FitError("no tonal note is above the noise floor; use a recording with a higher SNR")
    focal_frames = {note.start_frame for note in song.notes}
    omitted_notes = [note for note in notes if note.start_frame not in focal_frames]
    notes = song.notes
    mean_tonality = np.average(
        np.concatenate([note.tonality for note in notes]),
        weights=np.concatenate([note.amplitudes for note in notes]),
    )
    if mean_tonality < MIN_TONALITY:
        raise FitError(BROADBAND_MESSAGE)

    theme = Theme(syllables=_fit_syllables(waveform, spectrogram, group_trills(notes)))
    fit = SongFit(
        theme=theme,
        notes=notes,
        omitted_notes=omitted_notes,
        spectrogram=spectrogram,
        background_db=song.background_db,
    )
    if mean_tonality < LOW_TONALITY and fit.measure_quality().spectrogram_error > MAX_LOW_TONALITY_ERROR:
        raise FitError(BROADBAND_MESSAGE)
    return fit


def compute_contour(syllable: Syllable) -> tuple[FloatArray, FloatArray]:
    """Return a syllable's times in s, shape (repeats, frames), and its pitch in Hz, shape (frames,)."""
    progress = np.linspace(0, 1, max(2, round(syllable.duration_s / HOP_S)))
    times_s = syllable.compute_onsets_s()[:, None] + progress * (syllable.duration_s - HOP_S)
    return times_s, syllable.compute_pitch_hz(progress)


def _fit_syllables(
    waveform: FloatArray, spectrogram: Spectrogram, groups: list[NoteGroup]
) -> tuple[Syllable, ...]:
    """Fit each group as a plain gesture and as a buzz, and select by the error of their synthesis."""
    buzz_fits = [fit_buzz(waveform, spectrogram, group) for group in groups]
    peak_db = max(fit.note.peak_db for fit in (*groups, *buzz_fits) if fit)
    plain_syllables = [fit_syllable(group.note, peak_db) for group in groups]
    syllables = list(plain_syllables)
    if any(buzz_fits):
        buzz_syllables = [
            replace(fit_syllable(fit.note, peak_db), buzz=fit.buzz) if fit else syllable
            for fit, syllable in zip(buzz_fits, plain_syllables, strict=True)
        ]
        plain_errors = _compute_group_errors(spectrogram, groups, plain_syllables)
        buzz_errors = _compute_group_errors(spectrogram, groups, buzz_syllables)
        for index, syllable in enumerate(buzz_syllables):
            if syllable.buzz and is_buzz_preferred(syllable.buzz, buzz_errors[index], plain_errors[index]):
                syllables[index] = syllable
    return tuple(
        replace(syllable, repeats=group.repeats, period_s=group.period_s)
        for syllable, group in zip(syllables, groups, strict=True)
    )


def _compute_group_errors(
    spectrogram: Spectrogram, groups: list[NoteGroup], syllables: list[Syllable]
) -> list[float]:
    """Return each group's mean error with its repeats at their recorded onsets.

    At a constant period, the jitter of a trill would favour a buzz, which is wider.
    """
    repeats_by_group = [
        [replace(syllable, start_s=frame * HOP_S) for frame in group.onset_frames]
        for group, syllable in zip(groups, syllables, strict=True)
    ]
    theme = Theme(syllables=tuple(chain.from_iterable(repeats_by_group)))
    comparison = SpectrogramComparison.from_theme(spectrogram, theme)
    return [fmean(map(comparison.compute_shape_error, repeats)) for repeats in repeats_by_group]


def _compute_median_error(theme: Theme, notes: list[Note]) -> float:
    """Return the median relative pitch error. A frame with no tracked pitch has an error of 1."""
    tracked_hz = np.full(notes[-1].stop_frame + 1, np.inf)
    for note in notes:
        tracked_hz[note.start_frame : note.stop_frame] = note.pitch_hz
    errors = []
    for syllable in theme.syllables:
        times_s, pitch_hz = compute_contour(syllable)
        frames = np.rint(times_s / HOP_S).astype(int).clip(0, len(tracked_hz) - 1)
        errors.append(np.abs(pitch_hz / tracked_hz[frames] - 1).ravel())
    return float(np.median(np.concatenate(errors)))
