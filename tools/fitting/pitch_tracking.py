"""Track the dominant spectral ridge of a song by Viterbi decoding, and segment it into notes."""

from dataclasses import dataclass

import numba
import numpy as np
from scipy import ndimage, signal

from station.core.arrays import BoolArray, FloatArray, IntArray
from station_tools.fitting.notes import HOP_S, Note
from station_tools.fitting.spectrogram import BIN_HZ, MIN_POWER, Spectrogram
from station_tools.synthesis.theme import PITCH_RANGE_HZ

MIN_LEVEL_DB = -200  # MIN_POWER in dB
UNVOICED = -1  # in place of a bin index


@dataclass(frozen=True, kw_only=True)
class PitchTrackingParameters:
    """Empirical settings of the pitch tracker. A frame is HOP_S, about 1.5 ms, and a bin is 86 Hz."""

    # The salience of a time-frequency bin is its margin over the strictest of four thresholds.
    level_smoothing_frames: int = 3
    min_snr_db: float = 12.0
    dynamic_range_db: float = 30.0  # below the peak of the song
    local_dynamic_range_db: float = 20.0  # below the peak within `local_window_s`
    local_window_s: float = 0.15
    reverberation_tolerance_db: float = 6.0  # below the decaying maximum of the bin's earlier levels
    reverberation_decay_db_per_s: float = 45.0
    reverberation_delay_frames: int = 8
    max_margin_db: float = 6.0  # margins saturate at plus or minus this
    off_peak_cost_per_db: float = 0.25  # below the peak of the frame
    voicing_bias: float = 0.5

    # Transition costs of the Viterbi path, in units of salience.
    max_glide_bins: int = 9  # per frame; a larger jump starts a new note
    glide_cost: float = 0.25
    note_cost: float = 14.0  # half at the onset and half at the offset

    min_peak_curvature_db: float = 0.1  # limits the parabolic interpolation of a flat peak
    tonality_bins: int = 25  # wide enough for a buzz

    # Segmentation into notes.
    dip_smoothing_frames: int = 7
    min_dip_prominence_db: float = 11.0  # a dip in level as deep as this divides a note
    min_note_frames: int = 6

    # The residual is what remains beside the notes, their harmonics and the reverberation of both.
    sideband_range_db: float = 20.0  # below the ridge
    max_sideband_gap_bins: int = 2
    max_sideband_bins: int = 18
    note_half_width_bins: int = 3
    note_margin_frames: int = 5
    harmonic_count: int = 6
    residual_margin_db: float = 3.0  # above that reverberation
    residual_dynamic_range_db: float = 36.0  # below the peak of the song


PITCH_TRACKING_PARAMETERS = PitchTrackingParameters()


def track_notes(
    spectrogram: Spectrogram, *, parameters: PitchTrackingParameters = PITCH_TRACKING_PARAMETERS
) -> list[Note]:
    """Return the notes of the dominant ridge, of whichever bird, in order of time."""
    smoothed_db = ndimage.uniform_filter1d(spectrogram.levels_db, parameters.level_smoothing_frames, axis=0)
    snr_margin_db = smoothed_db - spectrogram.noise_floor_db - parameters.min_snr_db

    frame_peak_db = np.where(snr_margin_db > 0, smoothed_db, smoothed_db.min()).max(axis=1, keepdims=True)
    local_peak_db = ndimage.maximum_filter1d(frame_peak_db, int(parameters.local_window_s / HOP_S), axis=0)
    min_level_db = np.maximum(
        frame_peak_db.max() - parameters.dynamic_range_db, local_peak_db - parameters.local_dynamic_range_db
    )
    margin_db = np.minimum(snr_margin_db, smoothed_db - min_level_db)

    reverberation_db = _estimate_reverberation_db(
        smoothed_db, parameters.reverberation_delay_frames, parameters
    )
    margin_db = np.minimum(margin_db, smoothed_db - reverberation_db + parameters.reverberation_tolerance_db)
    off_peak_db = np.maximum(frame_peak_db - smoothed_db, 0)
    return _extract_notes(spectrogram, margin_db, off_peak_db, parameters)


def track_residual_notes(
    spectrogram: Spectrogram,
    notes: list[Note],
    *,
    parameters: PitchTrackingParameters = PITCH_TRACKING_PARAMETERS,
) -> list[Note]:
    """Return the notes of the strongest ridge that `notes` do not explain, in order of time."""
    smoothed_db = ndimage.uniform_filter1d(spectrogram.levels_db, parameters.level_smoothing_frames, axis=0)
    is_explained = _mask_notes(spectrogram, smoothed_db, notes, parameters)
    explained_db = _estimate_reverberation_db(
        np.where(is_explained, smoothed_db, MIN_LEVEL_DB), 0, parameters
    )
    min_level_db = np.maximum(
        spectrogram.noise_floor_db + parameters.min_snr_db,
        max(note.level_db.max() for note in notes) - parameters.residual_dynamic_range_db,
    )
    margin_db = smoothed_db - np.maximum(min_level_db, explained_db + parameters.residual_margin_db)
    margin_db[is_explained] = -parameters.max_margin_db
    # A ridge is a local maximum in frequency, unlike the skirt of a buzz.
    off_peak_db = (
        ndimage.maximum_filter1d(smoothed_db, 2 * parameters.note_half_width_bins + 1, axis=1) - smoothed_db
    )
    return _extract_notes(spectrogram, margin_db - off_peak_db, off_peak_db, parameters)


def interpolate_peaks(
    levels: FloatArray, frames: IntArray, peak_bins: IntArray, min_curvature: float
) -> FloatArray:
    """Return the offsets of spectral peaks from `peak_bins`, from -1 to 1, by parabolic interpolation.

    Args:
        levels: A logarithmic spectrogram, shape (frames, bins).
        frames: The frame of each peak, shape (peaks,).
        peak_bins: The bin of each peak, which is not the first or last bin, shape (peaks,).
    """
    left, peak, right = (levels[frames, peak_bins + offset] for offset in (-1, 0, 1))
    curvature = np.maximum(2 * peak - left - right, min_curvature)
    return np.asarray(((right - left) / (2 * curvature)).clip(-1, 1))


def _mask_notes(
    spectrogram: Spectrogram, levels_db: FloatArray, notes: list[Note], parameters: PitchTrackingParameters
) -> BoolArray:
    """Return the bins of the notes, of the sidebands that adjoin them, and of their harmonics."""
    frames = np.concatenate([np.arange(note.start_frame, note.stop_frame) for note in notes])
    ridge_bins = spectrogram.find_bins(np.concatenate([note.pitch_hz for note in notes]))
    thresholds_db = np.maximum(
        levels_db[frames, ridge_bins][:, None] - parameters.sideband_range_db,
        spectrogram.noise_floor_db + parameters.min_snr_db,
    )
    is_loud = ndimage.maximum_filter1d(
        levels_db[frames] > thresholds_db, parameters.max_sideband_gap_bins + 1, axis=1
    )
    run_indices = np.cumsum(~is_loud, axis=1)
    is_adjoining = is_loud & (run_indices == np.take_along_axis(run_indices, ridge_bins[:, None], axis=1))
    distances = np.abs(np.arange(levels_db.shape[1]) - ridge_bins[:, None])
    is_fundamental = (distances <= 1) | (is_adjoining & (distances <= parameters.max_sideband_bins))

    mask = np.zeros(levels_db.shape, bool)
    for harmonic in range(1, parameters.harmonic_count + 1):
        fundamentals_hz = spectrogram.frequencies_hz / harmonic
        is_in_band = fundamentals_hz >= spectrogram.frequencies_hz[0]
        mask[frames] |= is_fundamental[:, spectrogram.find_bins(fundamentals_hz)] & is_in_band
    size = (2 * parameters.note_margin_frames + 1, 2 * parameters.note_half_width_bins + 1)
    return np.asarray(ndimage.maximum_filter(mask, size))


def _extract_notes(
    spectrogram: Spectrogram,
    margin_db: FloatArray,
    off_peak_db: FloatArray,
    parameters: PitchTrackingParameters,
) -> list[Note]:
    """Decode the most salient path and segment it. Both arrays have the shape (frames, bins)."""
    salience = margin_db.clip(-parameters.max_margin_db, parameters.max_margin_db) / 2
    salience += parameters.voicing_bias - parameters.off_peak_cost_per_db * off_peak_db
    path_bins, is_segment_start = _decode_path(
        salience.astype(np.float32), parameters.max_glide_bins, parameters.glide_cost, parameters.note_cost
    )
    levels_db = spectrogram.levels_db
    notes = []
    for frames in np.split(np.arange(len(path_bins)), np.flatnonzero(is_segment_start)):
        if len(frames) < parameters.min_note_frames or path_bins[frames[0]] == UNVOICED:
            continue
        peak_bins = path_bins[frames].clip(1, levels_db.shape[1] - 2)
        bin_offsets = interpolate_peaks(levels_db, frames, peak_bins, parameters.min_peak_curvature_db)
        pitch_hz = (spectrogram.frequencies_hz[peak_bins] + bin_offsets * BIN_HZ).clip(*PITCH_RANGE_HZ)
        peak_levels_db = levels_db[frames, peak_bins]
        excess = spectrogram.excess_powers[frames] + MIN_POWER
        is_near = np.abs(np.arange(excess.shape[1]) - peak_bins[:, None]) <= parameters.tonality_bins // 2
        tonality = (excess * is_near).sum(axis=1) / excess.sum(axis=1)
        notes += [
            Note(
                start_frame=int(frames[indices[0]]),
                pitch_hz=pitch_hz[indices],
                level_db=peak_levels_db[indices],
                tonality=tonality[indices],
            )
            for indices in _split_at_dips(peak_levels_db, parameters)
        ]
    return notes


def _estimate_reverberation_db(
    levels_db: FloatArray, delay_frames: int, parameters: PitchTrackingParameters
) -> FloatArray:
    """Return a delayed peak-hold envelope of each bin that decays linearly in dB, shape (frames, bins)."""
    frame_count = len(levels_db)
    decay_db = (
        np.arange(frame_count, dtype=np.float32)[:, None] * HOP_S * parameters.reverberation_decay_db_per_s
    )
    envelope_db = np.maximum.accumulate(levels_db + decay_db, axis=0) - decay_db
    return np.pad(envelope_db, ((delay_frames, 0), (0, 0)), constant_values=MIN_LEVEL_DB)[:frame_count]


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def _decode_path(
    salience: FloatArray, max_glide_bins: int, glide_cost: float, note_cost: float
) -> tuple[IntArray, BoolArray]:
    """Find the path of maximum salience by the Viterbi algorithm, with a state per bin and one for silence.

    Returns:
        Each frame's bin or UNVOICED, and whether the frame starts a new voiced or unvoiced segment.
    """
    frame_count, bin_count = salience.shape
    silent_state = bin_count
    backpointers = np.empty((frame_count, bin_count + 1), np.int64)
    scores = np.full(bin_count + 1, -note_cost)
    scores[silent_state] = 0
    for frame in range(frame_count):
        previous_scores = scores.copy()
        best_bin = previous_scores[:bin_count].argmax()
        backpointers[frame, silent_state] = silent_state
        if previous_scores[best_bin] - note_cost / 2 > previous_scores[silent_state]:
            scores[silent_state] = previous_scores[best_bin] - note_cost / 2
            backpointers[frame, silent_state] = best_bin
        for target in range(bin_count):
            # An onset may follow an offset within one frame, which allows a jump to any bin.
            scores[target] = scores[silent_state] - note_cost / 2
            backpointers[frame, target] = backpointers[frame, silent_state]
            for source in range(max(0, target - max_glide_bins), min(bin_count, target + max_glide_bins + 1)):
                glide_bins = abs(target - source)
                glide_score = previous_scores[source] - glide_cost * glide_bins * min(glide_bins, 2)
                if glide_score > scores[target]:
                    scores[target] = glide_score
                    backpointers[frame, target] = source
        scores[:bin_count] += salience[frame]

    path_bins = np.empty(frame_count, np.int64)
    is_segment_start = np.zeros(frame_count, np.bool_)
    state = scores.argmax()
    for frame in range(frame_count - 1, -1, -1):
        previous_state = backpointers[frame, state]
        path_bins[frame] = UNVOICED if state == silent_state else state
        has_voicing_change = (state == silent_state) != (previous_state == silent_state)
        is_segment_start[frame] = has_voicing_change or abs(state - previous_state) > max_glide_bins
        state = previous_state
    return path_bins, is_segment_start


def _split_at_dips(levels_db: FloatArray, parameters: PitchTrackingParameters) -> list[IntArray]:
    """Return the indices of each segment between prominent minima of the level."""
    smoothed_db = ndimage.uniform_filter1d(levels_db, parameters.dip_smoothing_frames)
    dip_indices, _ = signal.find_peaks(-smoothed_db, prominence=parameters.min_dip_prominence_db)
    segments = np.split(np.arange(len(levels_db)), dip_indices)
    return [indices for indices in segments if len(indices) >= parameters.min_note_frames]
