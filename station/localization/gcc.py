"""Generalized cross-correlation (GCC) of every channel pair, with SNR weighting and partial whitening.

Only the analytic envelope is returned, because the correlation of a whistle peaks once per carrier period.
Full whitening (GCC-PHAT) is avoided, because it amplifies empty bands, reflections and other sources.

Reference: Knapp and Carter (1976), "The generalized correlation method for estimation of time delay".
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from station.core.arrays import ComplexArray, FloatArray, IntArray
from station.dsp.filters import compute_moving_average
from station.dsp.stft import StftBand, compute_power, find_fast_fft_length, overlap_add_in_place, zero_pad
from station.localization.geometry import get_pair_indices

POLYPHASE_COUNT = 8  # sub-transforms of the pruned inverse FFT
SNR_EPSILON = 1e-6
RMS_EPSILON = 1e-9
GAIN_EPSILON = 1e-20
ENERGY_EPSILON = 1e-30


@dataclass(frozen=True, kw_only=True)
class GccParameters:
    """The GCC's weighting. Tuned on rendered scenes and the real recordings of docs/measurements.md."""

    # SNR weighting. An SNR is a bin's power over the noise floor, as a linear ratio.
    smoothing_width: int = 3  # of the moving averages of the SNR, in bins, frames or subbands
    smoothing_weights: tuple[float, float] = (0.3, 0.2)  # without and with time smoothing; they sum to 1/2
    oversubtraction_snr: float = 2.0  # at which the Wiener gain reaches zero
    min_wiener_gain: float = 0.02
    reflection_weight: float = 0.7  # of the preceding SNR in the onset gain's denominator
    reflection_delay_frames: int = 2  # by which that SNR precedes the bin
    compression_knee_snr: float = 10.0  # above which magnitudes are compressed

    # Partial whitening, by (spectrum + regularization) ** -exponent.
    subband_count: int = 512  # the spectrum's resolution; a multiple of POLYPHASE_COUNT
    whitening_exponent: float = 0.45  # 0.5 would flatten the spectrum
    noise_quantile: float = 0.4  # of the subband powers, taken as the noise power
    noise_regularization: float = 5.0  # times the noise power
    signal_regularization: float = 0.05  # times the energy-weighted mean of the subband powers

    # Cropping in time and frequency, which saves computation.
    trimmed_energy_fraction: float = 0.002  # dropped at either end of the segment
    trim_margin_frames: int = 2
    min_half_band_energy_fraction: float = 0.97  # for half of the band to replace the full band
    min_baseband_bins: int = 32  # the shortest inverse FFT of a frame
    min_halved_baseband_bins: int = 64  # the band is not halved to fewer bins

    # Lags.
    min_rms_lag_samples: int = 2400  # the RMS is taken over at least this lag in either direction,
    max_rms_lag_divisor: int = 3  # but at most the duration over this, beyond which little overlaps
    guard_lag_count: int = 16  # at the baseband rate, against wrap-around in the interpolation


GCC_PARAMETERS = GccParameters()


@dataclass(frozen=True, kw_only=True)
class GccEnvelopes:
    """GCC envelopes of shape (channels, channels, 2 * max_lag_samples + 1), zero on the diagonal.

    Entry [i, j, max_lag_samples + lag] peaks if the signal reaches channel i `lag` samples after channel j.
    """

    correlation: FloatArray  # normalized by the channels' energies: from 0 to 1
    peak_to_rms_ratio: FloatArray  # normalized by each pair's RMS over lags

    @property
    def max_lag_samples(self) -> int:
        """The largest lag in either direction."""
        return int(self.correlation.shape[-1] // 2)


def apply_gcc_weighting_in_place(stft: ComplexArray, *, parameters: GccParameters = GCC_PARAMETERS) -> None:
    """Multiply each STFT bin by a Wiener gain, an onset gain and a compression gain. Phases are unchanged.

    Args:
        stft: Normalized to a noise power of 1, shape (channels, frames, bins).
    """
    width = parameters.smoothing_width
    frame_weight, context_weight = parameters.smoothing_weights
    delay = parameters.reflection_delay_frames
    for channel_stft in stft:  # a single channel fits in the processor's cache
        snr = compute_power(channel_stft)
        smoothed = snr + compute_moving_average(snr, width, axis=1)
        smoothed = frame_weight * smoothed + context_weight * compute_moving_average(smoothed, width, axis=0)
        smoothed += SNR_EPSILON
        gains = np.maximum(1 - parameters.oversubtraction_snr / smoothed, parameters.min_wiener_gain)
        # In a forest, only the onset of each note arrives by the direct path alone.
        reflected = parameters.reflection_weight * compute_moving_average(smoothed, width, axis=0)[:-delay]
        gains[delay:] *= smoothed[delay:] / (smoothed[delay:] + reflected)
        # Divide by the power to the 3/8, where PHAT has 1/2. Square roots are faster than np.power.
        fourth_root = np.sqrt(np.sqrt(parameters.compression_knee_snr + snr))
        channel_stft *= gains / (fourth_root * np.sqrt(fourth_root))


def compute_gcc_envelopes(
    stft: ComplexArray, band: StftBand, max_lag_samples: int, *, parameters: GccParameters = GCC_PARAMETERS
) -> GccEnvelopes:
    """Return the analytic envelope of each channel pair's GCC, at lags from -max_lag to +max_lag.

    The band is resynthesized as a decimated complex baseband signal, partially whitened and correlated.
    The correlation is then interpolated to the full sample rate.

    Args:
        stft: After `apply_gcc_weighting_in_place`; complex64, shape (channels, frames, bins of `band`).
    """
    channel_count = len(stft)
    active_frames = _find_active_frames(stft, parameters)
    baseband, decimation = _synthesize_baseband(stft[:, active_frames], band, parameters)
    baseband_length = baseband.shape[1]

    required_lag = max(max_lag_samples, parameters.min_rms_lag_samples) // decimation
    max_baseband_lag = find_fast_fft_length(required_lag + parameters.guard_lag_count)
    min_fft_length = max(baseband_length, max_baseband_lag) + max_baseband_lag  # avoids circular aliasing
    subband_length = find_fast_fft_length(math.ceil(min_fft_length / parameters.subband_count))
    spectra = np.fft.fft(zero_pad(baseband, subband_length * parameters.subband_count), norm="ortho")
    _whiten_in_place(spectra, parameters)

    first, second = get_pair_indices(channel_count)
    baseband_gcc = _correlate_pairs(spectra, first, second, max_baseband_lag)
    correlation = np.zeros((channel_count, channel_count, 2 * max_lag_samples + 1), np.float32)
    correlation[first, second] = _interpolate_envelopes(baseband_gcc, decimation, max_lag_samples)
    correlation[second, first] = correlation[first, second, ::-1]

    rms_lag = min(max_baseband_lag, baseband_length // parameters.max_rms_lag_divisor)
    central_gcc = baseband_gcc[:, max_baseband_lag - rms_lag : max_baseband_lag + rms_lag]
    pair_rms = np.sqrt(compute_power(central_gcc).mean(axis=1, keepdims=True)) + RMS_EPSILON
    correlation_rms = np.ones((channel_count, channel_count, 1), np.float32)
    correlation_rms[first, second] = pair_rms
    correlation_rms[second, first] = pair_rms
    return GccEnvelopes(correlation=correlation, peak_to_rms_ratio=correlation / correlation_rms)


def _find_active_frames(stft: ComplexArray, parameters: GccParameters) -> slice:
    """Return the range of frames that holds nearly all of the energy."""
    components = stft.view(np.float32)
    cumulative_energy = np.cumsum(np.vecdot(components, components).sum(axis=0))
    total_energy = cumulative_energy[-1]
    fraction = parameters.trimmed_energy_fraction
    first, last = np.searchsorted(cumulative_energy, (fraction * total_energy, (1 - fraction) * total_energy))
    return slice(max(0, first - parameters.trim_margin_frames), last + parameters.trim_margin_frames + 1)


def _synthesize_baseband(
    stft: ComplexArray, band: StftBand, parameters: GccParameters
) -> tuple[ComplexArray, int]:
    """Return the band's analytic signal, shifted to 0 Hz and decimated, and the decimation factor."""
    bin_offset = band.start_bin % 2  # a shift by an even number of bins keeps overlapping frames in phase
    next_power_of_two = 1 << (bin_offset + stft.shape[-1] - 1).bit_length()
    fft_length = max(parameters.min_baseband_bins, next_power_of_two)
    if fft_length > parameters.min_halved_baseband_bins:
        # The typical song fits in half of the band, which halves all later work.
        width = fft_length // 2 - 1
        cumulative_energy = np.cumsum(compute_power(stft[:, ::2]).sum(axis=(0, 1)))
        window_energies = cumulative_energy[width:] - cumulative_energy[:-width]
        if window_energies.max() > parameters.min_half_band_energy_fraction * cumulative_energy[-1]:
            first_bin = int(window_energies.argmax()) + 1
            stft = stft[..., first_bin : first_bin + width]
            bin_offset = (band.start_bin + first_bin) % 2
            fft_length //= 2
    shifted = np.zeros((*stft.shape[:-1], fft_length), np.complex64)
    shifted[..., bin_offset : bin_offset + stft.shape[-1]] = stft
    frames: ComplexArray = np.fft.ifft(shifted, norm="ortho")
    return overlap_add_in_place(frames), band.n_fft // fft_length


def _whiten_in_place(spectra: ComplexArray, parameters: GccParameters) -> None:
    """Partially flatten the channels' mean spectrum, and scale each channel to unit energy.

    A sustained note would otherwise dominate the onsets and sweeps, whose bandwidth resolves the TDOA.

    Args:
        spectra: C-contiguous, shape (channels, a multiple of `subband_count`).
    """
    subbands = spectra.reshape(len(spectra), parameters.subband_count, -1)
    components = subbands.view(np.float32)
    energies = np.vecdot(components, components)[..., None]
    energy_fractions = energies / (energies.sum(axis=1, keepdims=True) + ENERGY_EPSILON)
    mean_spectrum = compute_moving_average(energy_fractions.mean(axis=0), parameters.smoothing_width, axis=0)
    noise_power = np.sort(mean_spectrum, axis=None)[int(parameters.subband_count * parameters.noise_quantile)]
    signal_power = (mean_spectrum**2).sum()
    regularized_spectrum = (
        mean_spectrum
        + parameters.noise_regularization * noise_power
        + parameters.signal_regularization * signal_power
        + GAIN_EPSILON
    )
    gains = regularized_spectrum**-parameters.whitening_exponent
    norms = np.sqrt((energies * gains**2).sum(axis=1, keepdims=True))
    subbands *= gains / (norms + GAIN_EPSILON)


def _correlate_pairs(spectra: ComplexArray, first: IntArray, second: IntArray, max_lag: int) -> ComplexArray:
    """Return the cross-correlations at lags [-max_lag, max_lag), shape (pairs, 2 * max_lag).

    These lags are a small part of the inverse FFT, so it is pruned: the polyphase components of each
    cross-spectrum are transformed separately, and combined with twiddle factors at these lags only.
    """
    components = np.ascontiguousarray(spectra.reshape(len(spectra), -1, POLYPHASE_COUNT).swapaxes(1, 2))
    conjugates = components.conj()
    lags = np.arange(-max_lag, max_lag)
    twiddles = _get_twiddle_factors(spectra.shape[1], max_lag) * np.float32(components.shape[-1] ** 0.5)
    correlations = []
    for first_channel, second_channel in zip(first, second, strict=True):
        transforms = np.fft.ifft(components[first_channel] * conjugates[second_channel], norm="ortho")
        correlations.append((transforms.take(lags, axis=1, mode="wrap") * twiddles).sum(axis=0))
    return np.stack(correlations)


@lru_cache(16)
def _get_twiddle_factors(fft_length: int, max_lag: int) -> ComplexArray:
    angles_rad = 2 * np.pi / fft_length * np.outer(np.arange(POLYPHASE_COUNT), np.arange(-max_lag, max_lag))
    return np.asarray(np.exp(1j * angles_rad), np.complex64)


def _interpolate_envelopes(baseband_gcc: ComplexArray, decimation: int, max_lag_samples: int) -> FloatArray:
    """Upsample by zero-padding the spectrum, and return magnitudes of shape (pairs, 2 * max_lag + 1)."""
    length = baseband_gcc.shape[1] * decimation
    upsampled = np.fft.ifft(zero_pad(np.fft.fft(baseband_gcc, norm="ortho"), length), norm="ortho")
    lags = slice(length // 2 - max_lag_samples, length // 2 + max_lag_samples + 1)
    return np.asarray(np.abs(upsampled[:, lags]) * decimation**0.5)
