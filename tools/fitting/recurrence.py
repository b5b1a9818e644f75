"""Check a song's syllables against other renditions, in which a background bird's note does not recur."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from station_tools.fitting.notes import HOP_S
from station_tools.fitting.song_fit import SongFit, compute_contour
from station_tools.fitting.variation import align_syllables
from station_tools.synthesis.theme import Syllable


@dataclass(frozen=True, kw_only=True)
class RecurrenceParameters:
    """Empirical settings of the check. Levels are relative to the loudest syllable of each song."""

    time_tolerance_s: float = 0.1  # beyond the offsets of the aligned syllables
    pitch_tolerance_bins: int = 2
    max_level_drop_db: float = 10.0  # a syllable that is weaker than this in a rendition is absent from it
    min_loud_level_db: float = -6.0


RECURRENCE_PARAMETERS = RecurrenceParameters()


@dataclass(frozen=True, kw_only=True)
class UnconfirmedSyllable:
    """A syllable that no other rendition has. A loud one is as likely to be an optional part of the song."""

    syllable: Syllable
    is_loud: bool


def find_unconfirmed_syllables(
    reference: SongFit,
    renditions: Sequence[SongFit],
    *,
    parameters: RecurrenceParameters = RECURRENCE_PARAMETERS,
) -> list[UnconfirmedSyllable]:
    """Return the syllables of `reference` whose contour is absent from every rendition's spectrogram.

    A rendition is no evidence if its syllables cannot be aligned, or its file does not span the syllable.
    """
    syllables = reference.theme.syllables
    peak_db = _measure_peak_db(reference, parameters)
    offset_ranges = []
    for rendition in renditions:
        offsets_s = [
            offset_s
            for syllable, other in align_syllables(syllables, rendition.theme.syllables)
            for offset_s in (other.start_s - syllable.start_s, other.end_s - syllable.end_s)
        ]
        if offsets_s:
            offset_ranges.append(
                (rendition, _measure_peak_db(rendition, parameters), min(offsets_s), max(offsets_s))
            )

    unconfirmed = []
    for syllable in syllables:
        level_db = _measure_level_db(syllable, reference, 0, 0, parameters) - peak_db
        other_levels_db = [
            _measure_level_db(
                syllable,
                rendition,
                min_offset_s - parameters.time_tolerance_s,
                max_offset_s + parameters.time_tolerance_s,
                parameters,
            )
            - other_peak_db
            for rendition, other_peak_db, min_offset_s, max_offset_s in offset_ranges
            if syllable.start_s + max_offset_s >= 0
            and syllable.start_s + syllable.duration_s + min_offset_s
            <= len(rendition.spectrogram.levels_db) * HOP_S
        ]
        if other_levels_db and max(other_levels_db) < level_db - parameters.max_level_drop_db:
            unconfirmed.append(
                UnconfirmedSyllable(syllable=syllable, is_loud=level_db > parameters.min_loud_level_db)
            )
    return unconfirmed


def _measure_peak_db(fit: SongFit, parameters: RecurrenceParameters) -> float:
    return max(_measure_level_db(syllable, fit, 0, 0, parameters) for syllable in fit.theme.syllables)


def _measure_level_db(
    syllable: Syllable,
    fit: SongFit,
    min_offset_s: float,
    max_offset_s: float,
    parameters: RecurrenceParameters,
) -> float:
    """Return the median level along the contour of a syllable's first repeat, at the best time offset."""
    times_s, pitch_hz = compute_contour(syllable)
    offsets = np.arange(round(min_offset_s / HOP_S), round(max_offset_s / HOP_S) + 1)
    frames = (offsets[:, None] + np.rint(times_s[0] / HOP_S).astype(int)).clip(
        0, len(fit.spectrogram.levels_db) - 1
    )
    start_frame = frames.min()
    levels_db = ndimage.maximum_filter1d(
        fit.spectrogram.levels_db[start_frame : frames.max() + 1],
        2 * parameters.pitch_tolerance_bins + 1,
        axis=1,
    )
    return float(
        np.median(levels_db[frames - start_frame, fit.spectrogram.find_bins(pitch_hz)], axis=1).max()
    )
