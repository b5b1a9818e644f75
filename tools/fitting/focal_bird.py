"""Separate the notes of the focal bird, which is the loudest, from those of background birds.

Level alone cannot do so, since a song has soft notes. A soft note is the focal bird's if it repeats or
continues one of its notes. So is a soft note within the song that is louder than the birds known to be
others, and a soft trill that adjoins the song without overlapping it.
"""

from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np

from station.core.arrays import FloatArray
from station_tools.fitting.notes import HOP_S, Note
from station_tools.fitting.spectrogram import BIN_HZ, Spectrogram
from station_tools.fitting.trills import estimate_lag, group_trills


@dataclass(frozen=True, kw_only=True)
class FocalBirdParameters:
    """Empirical settings of the selection. Levels are those of a note's peak, below the strongest note."""

    max_gap_s: float = 0.7  # between the notes of one song
    strong_note_db: float = 10.0  # a note above this needs no other evidence

    # One note continues another within both limits.
    max_join_gap_frames: int = 5
    max_join_pitch_ratio: float = 1.1

    # A soft note is another bird's if its pitch already sounds during a louder note.
    overlap_frames: int = 28
    overlap_tolerance_db: float = 8.0  # below the level of the note's first frames

    # The background level is that of the residual notes and of the rejected soft notes.
    background_pitch_ratio: float = 1.3  # such a note counts in full within this of its pitch
    background_discount_db: float = 6.0  # and less this at other pitches
    background_margin_db: float = 6.0
    min_relative_tonality: float = 0.7  # of a soft note, to that of the strong notes

    min_soft_trill_repeats: int = 4

    # A weak note is retained only in the pitch range of the louder notes.
    weak_note_db: float = 15.0
    pitch_quantiles: tuple[float, float] = (0.01, 0.99)
    pitch_factors: tuple[float, float] = (0.97, 1.25)  # widen the range between those quantiles
    max_pitch_ratio: float = 1.5  # from any other soft note to the range of the strong notes
    max_soft_gap_s: float = 0.25  # from a soft note to the song, unless the song's own gaps are longer


FOCAL_BIRD_PARAMETERS = FocalBirdParameters()


@dataclass(frozen=True, kw_only=True)
class FocalSong:
    """The result of the selection."""

    notes: list[Note]  # in order of time
    background_db: FloatArray  # the level of other birds in each bin; minus infinity if there are none


def select_focal_song(
    spectrogram: Spectrogram,
    notes: list[Note],
    residual_notes: list[Note],
    *,
    parameters: FocalBirdParameters = FOCAL_BIRD_PARAMETERS,
) -> FocalSong:
    """Return the focal bird's strongest song.

    Args:
        notes: At least one, in order of time.
        residual_notes: The result of `track_residual_notes`.
    """
    song = _select_strongest_song(notes, parameters)
    # A residual note that continues a tracked note may be the focal bird's.
    other_notes = [
        other for other in residual_notes if not any(_are_joined(other, note, parameters) for note in song)
    ]
    background_db = _estimate_background_db(spectrogram, other_notes, song, parameters)
    trill_frames = _find_soft_trill_frames(song, residual_notes, parameters)
    focal_notes = _select_notes(spectrogram, song, trill_frames, background_db, parameters)

    focal_frames = {note.start_frame for note in focal_notes}
    max_soft_db = max(note.peak_db for note in song) - parameters.strong_note_db
    rejected_notes = [
        note for note in notes if note.start_frame not in focal_frames and note.peak_db <= max_soft_db
    ]
    background_db = np.maximum(
        background_db, _estimate_background_db(spectrogram, rejected_notes, song, parameters)
    )
    return FocalSong(
        notes=_select_notes(spectrogram, focal_notes, trill_frames, background_db, parameters),
        background_db=background_db,
    )


def _estimate_background_db(
    spectrogram: Spectrogram, other_notes: list[Note], song: list[Note], parameters: FocalBirdParameters
) -> FloatArray:
    """Return the level of `other_notes` in each bin, without those that repeat a loud note of the song."""
    background_db = np.full(len(spectrogram.frequencies_hz), -np.inf)
    loud_notes = _select_loud_notes(song, parameters.weak_note_db)
    for other in other_notes:
        distances = np.abs(np.log(spectrogram.frequencies_hz / np.median(other.pitch_hz)))
        is_far = distances > np.log(parameters.background_pitch_ratio)
        levels_db = other.peak_db - parameters.background_discount_db * is_far
        if (levels_db > background_db).any() and all(
            estimate_lag(note, other) is None for note in loud_notes
        ):
            background_db = np.maximum(background_db, levels_db)
    return background_db


def _find_soft_trill_frames(
    song: list[Note], residual_notes: list[Note], parameters: FocalBirdParameters
) -> set[int]:
    """Return the start frames of the notes of the soft trills that take turns with the strong notes.

    Another bird's trill continues during them, so it spans a strong note or has a residual repeat.
    """
    strong_frames = {note.start_frame for note in _select_loud_notes(song, parameters.strong_note_db)}
    soft_notes = [note for note in song if note.start_frame not in strong_frames]
    frames: set[int] = set()
    for group in group_trills(soft_notes):
        if (
            group.repeats >= parameters.min_soft_trill_repeats
            and not any(group.onset_frames[0] < frame < group.onset_frames[-1] for frame in strong_frames)
            and all(estimate_lag(group.note, other) is None for other in residual_notes)
        ):
            frames.update(
                note.start_frame for note in soft_notes if estimate_lag(group.note, note) is not None
            )
    return frames


def _select_notes(
    spectrogram: Spectrogram,
    notes: list[Note],
    trill_frames: set[int],
    background_db: FloatArray,
    parameters: FocalBirdParameters,
) -> list[Note]:
    """Return the strong notes, and the soft notes that they support directly or through others."""
    peak_db = max(note.peak_db for note in notes)
    focal_notes = _select_loud_notes(notes, parameters.strong_note_db)
    max_gap_s = max([parameters.max_soft_gap_s, *starmap(_compute_gap_s, pairwise(focal_notes))])
    min_tonality = parameters.min_relative_tonality * np.median(
        [note.tonality.mean() for note in focal_notes]
    )
    loud_pitches_hz = np.concatenate(
        [note.pitch_hz for note in _select_loud_notes(notes, parameters.weak_note_db)]
    )
    low_hz, high_hz = np.quantile(loud_pitches_hz, parameters.pitch_quantiles) * parameters.pitch_factors

    strong_pitches_hz = np.concatenate([note.pitch_hz for note in focal_notes])

    def is_distinct(note: Note) -> bool:
        """Return whether a note differs from the background in level, pitch and tonality."""
        margin_db = (note.level_db - background_db[spectrogram.find_bins(note.pitch_hz)]).max()
        pitch_hz = np.median(note.pitch_hz)
        if note.peak_db > peak_db - parameters.weak_note_db:
            is_in_range = np.abs(np.log(strong_pitches_hz / pitch_hz)).min() < np.log(
                parameters.max_pitch_ratio
            )
        else:
            is_in_range = low_hz < pitch_hz < high_hz
        return bool(
            is_in_range
            and margin_db > parameters.background_margin_db
            and note.tonality.mean() > min_tonality
        )

    soft_notes = {
        note.start_frame: note
        for previous, note in pairwise([None, *notes])
        if note
        and note.peak_db <= peak_db - parameters.strong_note_db
        and not (previous and _is_overlapped(spectrogram, previous, note, parameters))
    }
    distinct_frames = trill_frames | {frame for frame, note in soft_notes.items() if is_distinct(note)}
    for focal_note in focal_notes:  # a breadth-first search, since the list grows
        for frame, note in list(soft_notes.items()):
            gap_s = _compute_gap_s(note, focal_note)
            if gap_s <= parameters.max_gap_s and (
                (frame in distinct_frames and gap_s <= max_gap_s)
                or _are_joined(note, focal_note, parameters)
                or estimate_lag(focal_note, note) is not None
            ):
                focal_notes.append(soft_notes.pop(frame))
    return sorted(focal_notes, key=lambda note: note.start_frame)


def _select_loud_notes(notes: list[Note], range_db: float) -> list[Note]:
    peak_db = max(note.peak_db for note in notes)
    return [note for note in notes if note.peak_db > peak_db - range_db]


def _is_overlapped(
    spectrogram: Spectrogram, previous: Note, note: Note, parameters: FocalBirdParameters
) -> bool:
    """Return whether a note began during the previous one, which hid it from the pitch tracker."""
    frames = np.arange(previous.start_frame, previous.stop_frame)[-parameters.overlap_frames :]
    gap_frames = note.start_frame - previous.stop_frame
    if gap_frames > parameters.overlap_frames or previous.peak_db < note.peak_db:
        return False
    onset = slice(parameters.overlap_frames // 2)
    onset_hz = np.median(note.pitch_hz[onset])
    if abs(np.log(onset_hz / previous.pitch_hz[-1])) < np.log(parameters.max_join_pitch_ratio):
        return False
    earlier_db = spectrogram.levels_db[
        frames[:, None], spectrogram.find_bins(onset_hz + BIN_HZ * np.arange(-1, 2))
    ].max(axis=1)
    return bool(np.median(earlier_db) > np.median(note.level_db[onset]) - parameters.overlap_tolerance_db)


def _select_strongest_song(notes: list[Note], parameters: FocalBirdParameters) -> list[Note]:
    """Split the notes into songs at long gaps, and return the song with the largest summed amplitude."""
    songs: list[list[Note]] = []
    for note in notes:
        if not songs or _compute_gap_s(songs[-1][-1], note) > parameters.max_gap_s:
            songs.append([])
        songs[-1].append(note)
    return max(songs, key=lambda song: sum(note.amplitudes.sum() for note in song))


def _compute_gap_s(first: Note, second: Note) -> float:
    """Return the silence between two notes in either order, which is negative if they overlap."""
    return max(second.start_frame - first.stop_frame, first.start_frame - second.stop_frame) * HOP_S


def _are_joined(first: Note, second: Note, parameters: FocalBirdParameters) -> bool:
    """Return whether either note starts at the time and pitch at which the other ends."""
    if second.start_frame < first.start_frame:
        first, second = second, first
    if abs(second.start_frame - first.stop_frame) > parameters.max_join_gap_frames:
        return False
    return bool(
        abs(np.log(second.pitch_hz[0] / first.pitch_hz[-1])) < np.log(parameters.max_join_pitch_ratio)
    )
