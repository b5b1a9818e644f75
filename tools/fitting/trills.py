"""Detect trills: notes with the same pitch contour that repeat at a constant period."""

from dataclasses import dataclass

import numpy as np

from station.core.arrays import FloatArray
from station_tools.fitting.notes import HOP_S, Note

PERIOD_DECIMALS = 5  # of the seconds in a theme file


@dataclass(frozen=True, kw_only=True)
class TrillDetectionParameters:
    """Empirical settings of trill detection."""

    min_repeats: int = 3
    max_period_s: float = 0.5

    # Two notes match if their mean relative pitch difference, plus a penalty, is below `max_distance`.
    max_distance: float = 0.035
    overlap_penalty: float = 0.01  # times the fraction of the longer note that does not overlap
    min_overlap_fraction: float = 0.5
    max_shift_frames: int = 20  # from the alignment of their centres

    # An onset may deviate from a constant period by the larger of these.
    jitter_tolerance_frames: float = 2.5
    jitter_tolerance_periods: float = 0.07

    min_remainder_frames: int = 20  # of a note that is joined to a repeat


TRILL_DETECTION_PARAMETERS = TrillDetectionParameters()


@dataclass(frozen=True, kw_only=True)
class NoteGroup:
    """A single note, or a trill represented by its median note at the time of the first repeat."""

    note: Note
    onset_frames: tuple[int, ...]  # of each repeat as recorded, which deviate from the constant period
    period_s: float = 0.0

    @property
    def repeats(self) -> int:
        """The number of notes."""
        return len(self.onset_frames)


def group_trills(
    notes: list[Note], *, parameters: TrillDetectionParameters = TRILL_DETECTION_PARAMETERS
) -> list[NoteGroup]:
    """Partition notes into trills and single notes, in order of time. Trills may interleave.

    The search is greedy: the strongest remaining note is the template of the next group.
    """
    remaining = sorted(notes, key=lambda note: -note.amplitudes.sum())
    groups = []
    while remaining:
        template = remaining[0]
        all_lags = (estimate_lag(template, note, parameters) for note in remaining)
        lags = {index: lag for index, lag in enumerate(all_lags) if lag is not None}
        indices = _find_periodic_sequence(lags, parameters)
        if len(indices) >= parameters.min_repeats:
            repeats = [remaining[index] for index in indices]
            groups.append(_merge_repeats(repeats, [lags[index] for index in indices]))
        else:
            indices = [0]
            groups.append(NoteGroup(note=template, onset_frames=(template.start_frame,)))
        remaining = [note for index, note in enumerate(remaining) if index not in indices]
    return sorted(groups, key=lambda group: group.note.start_frame)


def separate_trill_repeats(
    notes: list[Note], *, parameters: TrillDetectionParameters = TRILL_DETECTION_PARAMETERS
) -> list[Note]:
    """Split a note that holds the repeat before or after a trill, joined to another sound at its pitch."""
    groups = group_trills(notes, parameters=parameters)
    single_frames = {group.note.start_frame for group in groups if group.repeats == 1}
    trills = [group for group in groups if group.repeats > 1]
    separated_notes = []
    for note in notes:
        boundaries = (_find_repeat_boundary(note, trill, parameters) for trill in trills)
        frame = next(filter(None, boundaries), None) if note.start_frame in single_frames else None
        if frame is None:
            separated_notes.append(note)
        else:
            separated_notes += [
                note.slice_frames(note.start_frame, frame),
                note.slice_frames(frame, note.stop_frame),
            ]
    return separated_notes


def _find_repeat_boundary(note: Note, trill: NoteGroup, parameters: TrillDetectionParameters) -> int | None:
    """Return the frame at which a note's end precedes a trill as a repeat, or its start follows as one."""
    frame_count = trill.note.frame_count
    if note.frame_count < frame_count + parameters.min_remainder_frames:
        return None
    period_frames = trill.period_s / HOP_S
    if note.start_frame < trill.onset_frames[0]:
        boundary = note.stop_frame - frame_count
        repeat = note.slice_frames(boundary, note.stop_frame)
        expected_onset = trill.onset_frames[0] - period_frames
    else:
        boundary = note.start_frame + frame_count
        repeat = note.slice_frames(note.start_frame, boundary)
        expected_onset = trill.onset_frames[-1] + period_frames
    lag = estimate_lag(trill.note, repeat, parameters)
    if lag is None or abs(trill.note.start_frame + lag - expected_onset) > _compute_jitter_tolerance(
        period_frames, parameters
    ):
        return None
    return boundary


def estimate_lag(
    template: Note, note: Note, parameters: TrillDetectionParameters = TRILL_DETECTION_PARAMETERS
) -> int | None:
    """Return the lag in frames at which a note repeats the template, or None if they do not match."""
    if note is template:
        return 0
    template_frames = template.frame_count
    note_frames = note.frame_count
    if min(template_frames, note_frames) < parameters.min_overlap_fraction * max(
        template_frames, note_frames
    ):
        return None
    centre_shift = (template_frames - note_frames) // 2
    max_shift = parameters.max_shift_frames
    shifts = np.arange(centre_shift - max_shift, centre_shift + max_shift + 1)
    note_indices = np.arange(template_frames) - shifts[:, None]
    is_overlap = (note_indices >= 0) & (note_indices < note_frames)
    overlap_frames = is_overlap.sum(axis=1)
    overlap_fractions = overlap_frames / max(template_frames, note_frames)
    differences = np.abs(note.pitch_hz.take(note_indices, mode="clip") / template.pitch_hz - 1)
    distances = (differences * is_overlap).sum(axis=1) / np.maximum(overlap_frames, 1)
    distances += parameters.overlap_penalty * (1 - overlap_fractions)
    distances[overlap_fractions < parameters.min_overlap_fraction] = np.inf
    if distances.min() >= parameters.max_distance:
        return None
    return note.start_frame - int(shifts[distances.argmin()]) - template.start_frame


def _find_periodic_sequence(lags: dict[int, int], parameters: TrillDetectionParameters) -> list[int]:
    """Extend a sequence from note 0 in both directions while it is periodic, and return its indices.

    Args:
        lags: The lag in frames of each note that matches the template, by the note's index.
    """
    indices = sorted(lags, key=lambda index: lags[index])
    sorted_lags = [lags[index] for index in indices]
    start = indices.index(0)
    stop = start + 1
    while True:
        if stop < len(indices) and _is_periodic(sorted_lags[start : stop + 1], parameters):
            stop += 1
        elif start > 0 and _is_periodic(sorted_lags[start - 1 : stop], parameters):
            start -= 1
        else:
            return indices[start:stop]


def _is_periodic(lags: list[int], parameters: TrillDetectionParameters) -> bool:
    repeat_indices = np.arange(len(lags))
    period_frames, first_lag = np.polyfit(repeat_indices, lags, 1)
    jitter_frames = np.abs(np.array(lags) - first_lag - period_frames * repeat_indices).max()
    tolerance_frames = _compute_jitter_tolerance(period_frames, parameters)
    return bool(0 < period_frames * HOP_S < parameters.max_period_s and jitter_frames <= tolerance_frames)


def _compute_jitter_tolerance(period_frames: float, parameters: TrillDetectionParameters) -> float:
    return max(parameters.jitter_tolerance_frames, parameters.jitter_tolerance_periods * period_frames)


def _merge_repeats(notes: list[Note], lags: list[int]) -> NoteGroup:
    """Return the trill whose note is the frame-wise median of the aligned repeats."""
    period_frames, first_lag = np.polyfit(np.arange(len(lags)), lags, 1)
    starts = [note.start_frame - lag for note, lag in zip(notes, lags, strict=True)]
    stops = [note.stop_frame - lag for note, lag in zip(notes, lags, strict=True)]
    max_frame_count = int(2 * period_frames) - 1  # `Syllable` allows a duration of up to two periods
    frames = np.arange(int(np.median(starts)), int(np.median(stops)))[:max_frame_count]

    def compute_median_contour(contours: list[FloatArray]) -> FloatArray:
        aligned_contours = [
            np.interp(frames, np.arange(start, stop), contour)
            for contour, start, stop in zip(contours, starts, stops, strict=True)
        ]
        return np.asarray(np.median(aligned_contours, axis=0))

    median_note = Note(
        start_frame=max(0, round(frames[0] + first_lag)),
        pitch_hz=compute_median_contour([note.pitch_hz for note in notes]),
        level_db=compute_median_contour([note.level_db for note in notes]),
        tonality=compute_median_contour([note.tonality for note in notes]),
    )
    period_s = round(float(period_frames) * HOP_S, PERIOD_DECIMALS)
    onset_frames = tuple(max(0, int(frames[0]) + lag) for lag in lags)
    return NoteGroup(note=median_note, onset_frames=onset_frames, period_s=period_s)
