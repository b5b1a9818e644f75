"""The species encoder's input: statistics of a song's texture, spectrum, rhythm and pitch contour.

All are pooled over time, so they depend on the kinds of notes and hardly on their order or number.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from station.core.arrays import BoolArray, FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.dsp.filters import compute_moving_average
from station.identification.features import BAND_COUNT, FEATURE_HOP_LENGTH, STEPS_PER_NEPER, SongFeatures
from station.identification.hog import (
    EPSILON,
    FIRST_BAND_CENTRE,
    compute_hog_descriptor,
    create_filter_bank,
    create_log_filters,
    halve_frame_rate,
    normalize_histogram,
)

DESCRIPTOR_VERSION = 1  # trained models depend on the code and on the default parameters
MARGIN_FRAMES = 24  # of silence on either side
FFT_LENGTH_MULTIPLE = 128


@dataclass(frozen=True, kw_only=True)
class SpeciesDescriptorParameters:
    """Tuned on the real recordings of docs/measurements.md. The species encoder was trained with these."""

    max_gate_snr: float = 8.0  # limits what one bin adds to the local mean SNR that gates the noise
    compression_gain: float = 1000.0  # g in ln(1 + g * power / peak power)
    loud_level: float = 2.5  # the spectrum, rhythm and contour use only the level above this
    spectrum_filter_count: int = 28
    modulation_band_count: int = 6
    modulation_range_hz: tuple[float, float] = (1.5, 70.0)
    band_modulation_filter_count: int = 12
    modulation_filter_count: int = 28
    contour_lags_frames: tuple[int, ...] = (1, 2, 4, 8, 16, 32)
    contour_edges_bands: tuple[float, ...] = (0.5, 1.5, 2.5, 4.5, 8.5, 14.5)  # and their negatives
    repetition_edges_steps: tuple[int, ...] = (
        1,
        2,
        3,
        4,
        5,
        6,
        8,
        10,
        12,
        15,
        18,
        22,
        27,
        33,
        40,
        50,
        62,
        90,
    )
    max_harmonic_spacing_bands: int = 29


SPECIES_DESCRIPTOR_PARAMETERS = SpeciesDescriptorParameters()


def compute_species_descriptor(
    features: SongFeatures, *, parameters: SpeciesDescriptorParameters = SPECIES_DESCRIPTOR_PARAMETERS
) -> FloatArray:
    """Return a vector of fixed length, made of parts with a norm of about 1. It is zero for silence."""
    level = _compute_denoised_level(features, parameters)
    loud_level = np.maximum(level - np.float32(parameters.loud_level), 0)
    energy = loud_level**2
    spectra = np.stack([energy.sum(axis=0), (energy**2 * energy).sum(axis=0), energy.max(axis=0)])
    parts = [
        compute_hog_descriptor(level),
        *map(normalize_histogram, spectra @ create_filter_bank(parameters.spectrum_filter_count)),
        _compute_harmonic_spacing(level, loud_level > 0, parameters),
        *_compute_modulation_spectra(energy, parameters),
        *_compute_pitch_changes(loud_level, parameters),
        *_compute_repetition(loud_level, parameters),
    ]
    return np.concatenate(parts, dtype=np.float32)


def _compute_denoised_level(features: SongFeatures, parameters: SpeciesDescriptorParameters) -> FloatArray:
    """Return the log power relative to the song's peak, without isolated bins of noise, between margins."""
    snr = np.exp(features.log_snr * np.float32(1 / STEPS_PER_NEPER)) - 1
    local_snr = compute_moving_average(np.minimum(snr, parameters.max_gate_snr), 3, axis=0)
    gate = np.clip(compute_moving_average(local_snr, 3, axis=1) - 1, 0, 1)
    power = np.maximum(snr - 1, 0) * gate * features.noise_floor
    # The frames' peaks are weighted by their amplitude, so that pauses do not count.
    frame_peaks = power.max(axis=1)
    amplitudes = np.sqrt(frame_peaks)
    peak_power = float(frame_peaks @ amplitudes / (amplitudes.sum() + EPSILON))
    level = np.log(1 + power * np.float32(parameters.compression_gain / (peak_power + EPSILON)))
    margin = np.zeros((MARGIN_FRAMES, BAND_COUNT), np.float32)
    return np.concatenate([margin, level, margin])


def _compute_harmonic_spacing(
    level: FloatArray, is_loud: BoolArray, parameters: SpeciesDescriptorParameters
) -> FloatArray:
    """Return the autocorrelation of the spectral ridges along frequency."""
    ridges = np.maximum(2 * level[:, 2:-2] - level[:, :-4] - level[:, 4:], 0) * is_loud[:, 2:-2]
    products = ridges.T @ ridges
    spacings = range(2, parameters.max_harmonic_spacing_bands + 1)
    return normalize_histogram(np.array([products.trace(spacing) for spacing in spacings]))


def _compute_modulation_spectra(
    energy: FloatArray, parameters: SpeciesDescriptorParameters
) -> list[FloatArray]:
    """Return the spectra of the envelopes of wide bands, of the total and peak levels, and of the pitch."""
    totals = energy.sum(axis=1)
    peak_levels = np.sqrt(energy.max(axis=1))
    log_pitches = (
        energy @ np.log(np.arange(BAND_COUNT, dtype=np.float32) + FIRST_BAND_CENTRE) / (totals + EPSILON)
    )
    log_pitches -= log_pitches @ totals / (totals.sum() + EPSILON)
    band_envelopes = np.sqrt(energy @ create_filter_bank(parameters.modulation_band_count)).T
    signals = np.vstack([band_envelopes, np.sqrt(totals), peak_levels, log_pitches * peak_levels])
    n_fft = len(energy) + -len(energy) % FFT_LENGTH_MULTIPLE
    powers = np.abs(np.fft.rfft(signals, n_fft, norm="ortho")[:, 1:]) ** 2
    band_powers, other_powers = np.split(powers, [parameters.modulation_band_count])
    coarse_filters, fine_filters = (
        _create_modulation_filters(n_fft, parameters.modulation_range_hz, count)
        for count in (parameters.band_modulation_filter_count, parameters.modulation_filter_count)
    )
    return list(map(normalize_histogram, [band_powers @ coarse_filters, *(other_powers @ fine_filters)]))


@cache
def _create_modulation_filters(n_fft: int, range_hz: tuple[float, float], count: int) -> FloatArray:
    return create_log_filters(
        np.fft.rfftfreq(n_fft, FEATURE_HOP_LENGTH / SAMPLE_RATE_HZ)[1:], *range_hz, count
    )


def _compute_pitch_changes(
    loud_level: FloatArray, parameters: SpeciesDescriptorParameters
) -> list[FloatArray]:
    """Return a histogram of the change of the loudest band over each lag."""
    peak_bands = loud_level.argmax(axis=1)
    peak_energies = loud_level.max(axis=1) ** 2
    edges = np.sort(np.outer((-1, 1), parameters.contour_edges_bands), axis=None)
    histograms = []
    for lag in parameters.contour_lags_frames:
        bin_indices = np.searchsorted(edges, peak_bands[lag:] - peak_bands[:-lag])
        weights = peak_energies[lag:] * peak_energies[:-lag]
        histograms.append(normalize_histogram(np.bincount(bin_indices, weights, len(edges) + 1)))
    return histograms


def _compute_repetition(loud_level: FloatArray, parameters: SpeciesDescriptorParameters) -> list[FloatArray]:
    """Return the highest and the lowest autocorrelation of the spectrogram in each range of lags."""
    edges = parameters.repetition_edges_steps
    steps = halve_frame_rate(loud_level)
    n_fft = len(steps) + edges[-1] + -(len(steps) + edges[-1]) % FFT_LENGTH_MULTIPLE
    powers = np.abs(np.fft.rfft((steps - steps.mean(axis=0)).T, n_fft, norm="ortho")) ** 2
    autocorrelation = np.fft.irfft(powers.sum(axis=0), norm="ortho")[: edges[-1]]
    autocorrelation /= autocorrelation[0] + EPSILON
    return [extremum.reduceat(autocorrelation, edges[:-1]) for extremum in (np.maximum, np.minimum)]
