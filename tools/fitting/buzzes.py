"""Measure a note as a buzz: a centre contour with a fast modulation around it.

The depth follows from the spectral width. The rate, the amplitude modulation and the noise follow from
the note's complex envelope, since the spectrogram does not resolve them.
"""

from dataclasses import dataclass, replace

import numpy as np
import soxr
from scipy import ndimage, signal

from station.core.arrays import ComplexArray, FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station_tools.fitting.gestures import downsample_contour, round_to_integers
from station_tools.fitting.notes import HOP_LENGTH, HOP_S, Note
from station_tools.fitting.spectrogram import (
    BIN_HZ,
    FREQUENCY_RESOLUTION_HZ,
    MIN_POWER,
    TIME_RESOLUTION_S,
    Spectrogram,
)
from station_tools.fitting.trills import NoteGroup
from station_tools.synthesis.theme import MAX_BUZZ_DEPTH_HZ, PITCH_RANGE_HZ, Buzz

ENVELOPE_RATE_HZ = SAMPLE_RATE_HZ / 12
MODULATION_N_FFT = 1024


@dataclass(frozen=True, kw_only=True)
class BuzzFittingParameters:
    """Empirical settings of buzz fitting."""

    min_duration_s: float = 0.025
    min_depth_hz: float = 120  # unless the amplitude is modulated
    echo_spread_s: float = 0.004  # early reflections widen a sweep by its slope times this, aperiodically
    min_amplitude_depth: float = 0.5

    # The spectral moments are taken in a window around the centre, which is then updated.
    max_half_width_hz: float = 1500
    max_relative_half_width: float = 0.5  # of the pitch, to exclude the second harmonic
    pedestal_fraction: float = 0.05  # of the frame's peak power; subtracted, since it is mostly reverberation
    contour_smoothing_frames: float = 6  # standard deviation
    iteration_count: int = 2
    frames_per_depth_point: int = 24
    depth_point_count_range: tuple[int, int] = (2, 8)

    rate_range_hz: tuple[float, float] = (35, 600)
    min_cycle_count: float = 2.5
    segment_s: float = 0.08  # of the modulation spectrum; short, since the rate drifts
    relative_peak_width: float = 0.12  # the modulation within this of the rate is periodic
    min_random_noise: float = 0.75  # above this, the modulation is taken as wholly random
    max_repeat_count: int = 6  # that are demodulated

    # A buzz replaces the plain gesture if it lowers the spectrogram error by the margin. A periodic
    # modulation is evidence in itself, so it may instead raise the error by as much.
    error_margin: float = 0.02
    max_periodic_noise: float = 0.4


BUZZ_FITTING_PARAMETERS = BuzzFittingParameters()


@dataclass(frozen=True, kw_only=True)
class BuzzFit:
    """A buzz, and a note with its centre frequency and the level of a tone of equal power."""

    note: Note
    buzz: Buzz


def fit_buzz(
    waveform: FloatArray,
    spectrogram: Spectrogram,
    group: NoteGroup,
    *,
    parameters: BuzzFittingParameters = BUZZ_FITTING_PARAMETERS,
) -> BuzzFit | None:
    """Return the buzz that fits a group's notes, or None if they are too short or unmodulated.

    Reverberation also widens a note, so the result is a candidate for `is_buzz_preferred`.
    """
    if group.note.frame_count * HOP_S < parameters.min_duration_s:
        return None
    note, variances_hz2 = _measure_moments(spectrogram, group, parameters)
    envelopes = np.array(
        [
            _demodulate_note(waveform, frame, note.pitch_hz)
            for frame in group.onset_frames[: parameters.max_repeat_count]
        ]
    )
    rate_hz, amplitude_depth, noise = _measure_modulation(envelopes, parameters)

    # The sidebands of the amplitude modulation are part of the width. A sinusoid's variance is depth² / 2.
    sideband_variance_hz2 = rate_hz**2 * amplitude_depth**2 / (2 + amplitude_depth**2)
    depths_hz = np.sqrt(2 * np.maximum(variances_hz2 - sideband_variance_hz2, 0)).clip(0, MAX_BUZZ_DEPTH_HZ)
    mean_depth_hz = np.average(depths_hz, weights=note.amplitudes)
    min_depth_hz = parameters.min_depth_hz
    if noise > parameters.max_periodic_noise:
        slope_hz_per_s = np.average(np.abs(np.gradient(note.pitch_hz, HOP_S)), weights=note.amplitudes)
        min_depth_hz = max(min_depth_hz, float(slope_hz_per_s) * parameters.echo_spread_s)
    if mean_depth_hz < min_depth_hz and amplitude_depth < parameters.min_amplitude_depth:
        return None
    depth_points_hz = downsample_contour(
        depths_hz, parameters.frames_per_depth_point, parameters.depth_point_count_range
    )
    buzz = Buzz(
        rate_hz=round(rate_hz),
        depth_hz=round_to_integers(depth_points_hz),
        amplitude_depth=round(amplitude_depth, 2),
        noise=round(noise, 2),
    )
    return BuzzFit(note=note, buzz=buzz)


def is_buzz_preferred(
    buzz: Buzz,
    buzz_error: float,
    plain_error: float,
    *,
    parameters: BuzzFittingParameters = BUZZ_FITTING_PARAMETERS,
) -> bool:
    """Return whether a buzz explains a syllable better than the plain gesture, given their errors."""
    if buzz.amplitude_depth >= parameters.min_amplitude_depth or buzz.noise <= parameters.max_periodic_noise:
        return buzz_error < plain_error + parameters.error_margin
    return buzz_error < plain_error - parameters.error_margin


def _measure_moments(
    spectrogram: Spectrogram, group: NoteGroup, parameters: BuzzFittingParameters
) -> tuple[Note, FloatArray]:
    """Return the centre contour, and each frame's spectral variance beyond that of a tone on it, in Hz²."""
    frames = np.add.outer(group.onset_frames, np.arange(group.note.frame_count))
    powers = spectrogram.excess_powers.take(frames, axis=0, mode="clip").mean(axis=0, dtype=float)
    frequencies_hz = spectrogram.frequencies_hz
    smoothing_frames = parameters.contour_smoothing_frames
    centre_hz = group.note.pitch_hz
    for _ in range(parameters.iteration_count):
        half_width_hz = np.minimum(
            parameters.max_half_width_hz, parameters.max_relative_half_width * centre_hz
        )
        near_powers = powers * (np.abs(frequencies_hz - centre_hz[:, None]) < half_width_hz[:, None])
        pedestals = parameters.pedestal_fraction * near_powers.max(axis=1, keepdims=True)
        weights = np.maximum(near_powers - pedestals, 0)
        totals = weights.sum(axis=1) + MIN_POWER
        centroids_hz = (weights @ frequencies_hz + MIN_POWER * centre_hz) / totals
        centre_hz = _smooth_contour(centroids_hz, np.sqrt(totals), smoothing_frames).clip(*PITCH_RANGE_HZ)

    second_moments = (weights * (frequencies_hz - centre_hz[:, None]) ** 2).sum(axis=1)
    variances_hz2 = ndimage.gaussian_filter1d(second_moments, smoothing_frames)
    variances_hz2 /= ndimage.gaussian_filter1d(totals, smoothing_frames)
    sweep_width_hz = np.gradient(centre_hz, HOP_S) * TIME_RESOLUTION_S
    tone_width_bins = np.sqrt(2 * np.pi) * FREQUENCY_RESOLUTION_HZ / BIN_HZ
    level_db = 10 * np.log10(
        ndimage.gaussian_filter1d(near_powers.sum(axis=1), smoothing_frames / 2) / tone_width_bins + MIN_POWER
    )
    note = replace(group.note, pitch_hz=centre_hz, level_db=level_db)
    return note, variances_hz2 - FREQUENCY_RESOLUTION_HZ**2 - sweep_width_hz**2


def _smooth_contour(values: FloatArray, weights: FloatArray, smoothing_frames: float) -> FloatArray:
    """Smooth by weighted local linear regression, which does not flatten the ends of a sweep."""
    frames = np.arange(len(values), dtype=float)
    weights = weights / weights.max() + 1e-3
    terms = np.array([np.ones_like(frames), frames, frames**2, values, frames * values])
    sums = ndimage.gaussian_filter1d(weights * terms, smoothing_frames, mode="constant")
    mean_frame, mean_square_frame, mean_value, mean_product = sums[1:] / sums[0]
    slopes = (mean_product - mean_frame * mean_value) / (mean_square_frame - mean_frame**2)
    return np.asarray(mean_value + slopes * (frames - mean_frame))


def _demodulate_note(waveform: FloatArray, start_frame: int, centre_hz: FloatArray) -> ComplexArray:
    """Return the complex envelope around a contour, at ENVELOPE_RATE_HZ."""
    phases = 2 * np.pi * np.cumsum(np.repeat(centre_hz, HOP_LENGTH)) / SAMPLE_RATE_HZ
    samples = waveform.take(start_frame * HOP_LENGTH + np.arange(len(phases)), mode="clip")
    mixed = np.stack([samples * np.cos(phases), -samples * np.sin(phases)], axis=1)
    in_phase, quadrature = soxr.resample(mixed, SAMPLE_RATE_HZ, ENVELOPE_RATE_HZ, "LQ").T
    return np.asarray(in_phase + 1j * quadrature)


def _measure_modulation(
    envelopes: ComplexArray, parameters: BuzzFittingParameters
) -> tuple[float, float, float]:
    """Return `rate_hz`, `amplitude_depth` and `noise` of a `Buzz`, from envelopes (repeats, samples)."""
    sample_count = envelopes.shape[1] - 1
    min_rate_hz = max(
        parameters.rate_range_hz[0], parameters.min_cycle_count * ENVELOPE_RATE_HZ / sample_count
    )
    magnitudes = np.abs(envelopes[:, 1:])
    trend = ndimage.uniform_filter1d(magnitudes, round(ENVELOPE_RATE_HZ / min_rate_hz), axis=1).clip(
        MIN_POWER
    )
    # Weighting by the magnitude suppresses the phase jumps at the envelope's nulls.
    deviations = np.angle(envelopes[:, 1:] * envelopes[:, :-1].conj()) * magnitudes
    segment_length = min(sample_count, round(parameters.segment_s * ENVELOPE_RATE_HZ))
    rates_hz, spectra = signal.welch(
        np.array([deviations, magnitudes - trend]) / np.sqrt(np.mean(trend**2)),
        ENVELOPE_RATE_HZ,
        ("tukey", 0.5),
        segment_length,
        nfft=MODULATION_N_FFT,
    )
    is_in_range = (rates_hz >= min_rate_hz) & (rates_hz <= parameters.rate_range_hz[1])
    rates_hz = rates_hz[is_in_range]
    variances = spectra.mean(axis=1)[:, is_in_range] * ENVELOPE_RATE_HZ / MODULATION_N_FFT
    rate_hz = rates_hz[variances.sum(axis=0).argmax()]

    peak_width_hz = max(parameters.relative_peak_width * rate_hz, 1.5 * ENVELOPE_RATE_HZ / segment_length)
    is_peak = np.abs(rates_hz - rate_hz) <= peak_width_hz
    is_flank = ~is_peak & (np.abs(rates_hz - rate_hz) <= 3 * peak_width_hz)
    continuum = variances[:, is_flank].mean(axis=1) * is_peak.sum()
    frequency_variance, amplitude_variance = np.maximum(variances[:, is_peak].sum(axis=1) - continuum, 0)
    noise = 1 - frequency_variance / (variances[0].sum() + MIN_POWER)
    amplitude_depth = min(1, np.sqrt(2 * amplitude_variance))
    if noise > parameters.min_random_noise and amplitude_depth < parameters.min_amplitude_depth:
        # The spectrum has no real peak, so its centroid sets the speed of the random modulation.
        return float(np.average(rates_hz, weights=variances[0] + MIN_POWER)), 0.0, 1.0
    return float(rate_hz), float(amplitude_depth), float(noise)
