"""One source of a mixture: its beamformed spectrum and mask, and its share of the bins that others claim.

An SNR is a bin's power over the noise floor, as a linear ratio.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from station.core.arrays import BoolArray, ComplexArray, FloatArray
from station.dsp.stft import StftBand, compute_power, compute_stft, overlap_add_in_place, zero_pad
from station.localization.beamforming import (
    align_channels,
    compute_channel_weights,
    compute_cross_power,
    sum_channels,
)
from station.localization.diffuse_masks import estimate_diffuse_mask
from station.localization.localizer import TdoaEstimate
from station.localization.masks import (
    MASK_PARAMETERS,
    MaskParameters,
    compute_assignment_score,
    compute_residual_mask,
    estimate_coherent_mask,
    estimate_incoherent_mask,
    estimate_reverberation_tail,
    estimate_snr,
    find_active_bins,
)


@dataclass(frozen=True, kw_only=True)
class SeparationParameters:
    """The iteration. Tuned on rendered scenes and the real recordings of docs/measurements.md."""

    # The noise floor, which wind may have changed since it was estimated.
    broadband_gain_range: tuple[float, float] = (0.4, 1.3)
    broadband_gain_quantile: float = 0.25  # of the bins' SNRs, from which the gain is estimated
    broadband_gain_strides: tuple[int, int] = (4, 2)  # in frames and in bins
    min_floor_to_peak_ratio: float = 1e-6  # a lower floor is digital silence or a spectral hole of an MP3

    max_iteration_count: int = 6
    min_bin_count: int = 60  # for a further source to be accepted, or searched for
    min_incoherent_bin_count: int = 200  # for a further source without TDOAs to be accepted
    min_further_peak_ratio: float = 4.5  # stricter than the first source's, as the residual is searched often
    min_part_peak_ratio: float = 4.5  # for a part of a source to be localized elsewhere than that source
    max_diffuse_coherence: float = 0.15  # the reference coherence below which `estimate_diffuse_mask` applies
    min_bin_activity: float = 0.3  # the excess SNR credited to a bin that only its coherence detected


SEPARATION_PARAMETERS = SeparationParameters()


@dataclass(frozen=True, kw_only=True)
class SeparatedSource:
    """One source of a mixture. Its frames are timed at the microphone with the earliest arrival."""

    tdoa_estimate: TdoaEstimate
    spectrum: ComplexArray  # (frames, bins from 0 Hz): the beamformer's output, at a noise power of 1
    noise_floor: FloatArray  # (bins from 0 Hz,): the noise power before that normalization
    snr: FloatArray  # (frames, bins of the band)
    coherence: FloatArray  # (frames, bins of the band), relative: about 1 where only this source is active
    time_frequency_mask: BoolArray  # (frames, bins of the band)
    is_diffuse: bool = False  # the mask is from `estimate_diffuse_mask`, and `coherence` is only noise
    interference_mask: BoolArray | None = None  # (frames, bins of the band): where another source dominates

    def compute_excess_snr(self, *, parameters: SeparationParameters = SEPARATION_PARAMETERS) -> FloatArray:
        """Return the power above the noise floor in the masked bins, shape (frames, bins of the band)."""
        return np.asarray(self.time_frequency_mask * np.maximum(self.snr - 1, parameters.min_bin_activity))

    def compute_beam_excess_snr(self, frames: slice, band: StftBand) -> FloatArray:
        """Like `compute_excess_snr`, for all active bins of the beamformer that no other source dominates."""
        snr = estimate_snr(compute_power(self.spectrum[None, frames, band.bins]))
        is_active = snr > MASK_PARAMETERS.incoherent_min_snr
        if self.interference_mask is not None:
            is_active &= ~self.interference_mask[frames]
        return np.asarray(is_active * (snr - 1))

    def reconstruct_waveform(self, frames: slice, band: StftBand) -> FloatArray:
        """Return the beamformer's output in `frames`, with interference limited to the noise floor."""
        spectrum = self.spectrum[frames].copy()
        if self.interference_mask is not None:
            is_interference = self.interference_mask[frames]
            band_spectrum = spectrum[:, band.bins]
            band_spectrum[is_interference] /= np.maximum(np.abs(band_spectrum[is_interference]), 1)
        spectrum *= np.sqrt(self.noise_floor)
        return overlap_add_in_place(np.fft.irfft(zero_pad(spectrum, band.hop_length + 1), norm="ortho"))


def extract_source(
    audio: FloatArray, noise_floor: FloatArray, estimate: TdoaEstimate, tail_snr: FloatArray, band: StftBand
) -> SeparatedSource:
    """Align the channels on `estimate`, mask the source's bins and apply a delay-and-sum beamformer.

    Args:
        audio: Shape (channels, samples).
        noise_floor: Shape (channels, bins from 0 Hz).
        tail_snr: The reverberation tail of the sources already extracted, shape (frames, bins of the band).
    """
    channel_indices = np.flatnonzero(estimate.valid_channel_mask)
    channel_floors = noise_floor[channel_indices]
    stft = compute_stft(
        align_channels(audio, channel_indices, estimate.delays_samples, band),
        band.n_fft,
        band.hop_length,
        slice(band.stop_bin),
    )
    stft *= 1 / np.sqrt(channel_floors[:, None])
    powers = compute_power(stft[..., band.bins])
    snr = estimate_snr(powers)

    evidence = estimate.result.evidence
    is_diffuse = False
    if evidence:
        cross_power = compute_cross_power(stft[..., band.bins], powers)
        mask, coherence, reference = estimate_coherent_mask(
            cross_power, snr, tail_snr, correlation=evidence.correlation
        )
        if reference < SEPARATION_PARAMETERS.max_diffuse_coherence:
            diffuse_mask = estimate_diffuse_mask(cross_power, powers, find_active_bins(snr, tail_snr))
            # It is empty if a second source at the same time and level cancels the coherence over all bins.
            is_diffuse = bool(np.count_nonzero(diffuse_mask) >= SEPARATION_PARAMETERS.min_bin_count)
            mask = diffuse_mask if is_diffuse else mask
        weights = compute_channel_weights(powers, mask, is_aligned=True)
        spectrum = sum_channels(stft, cross_power.phase_factors * weights)
    else:
        mask, coherence = estimate_incoherent_mask(snr, tail_snr)
        weights = compute_channel_weights(powers, mask, is_aligned=False)
        spectrum = sum_channels(stft, weights)
    return SeparatedSource(
        tdoa_estimate=estimate,
        spectrum=spectrum,
        noise_floor=weights**2 @ channel_floors,
        snr=snr,
        coherence=coherence,
        time_frequency_mask=mask,
        is_diffuse=is_diffuse,
    )


def suppress_source(
    stft: ComplexArray, source: SeparatedSource, tail_snr: FloatArray, band: StftBand
) -> ComplexArray:
    """Return a copy of `stft` with zeros in the bins that a source and its reverberation dominate.

    Args:
        stft: Not aligned, shape (channels, frames, bins of the band).
        tail_snr: The source's reverberation tail, shape (frames, bins of the band).
    """
    residual_mask = compute_residual_mask(source.snr, tail_snr)
    residual_stft = stft.copy()
    for channel_stft, delay_samples in zip(residual_stft, source.tdoa_estimate.delays_samples, strict=True):
        delayed_frames = channel_stft[round(delay_samples / band.hop_length) :]
        delayed_frames *= residual_mask[: len(delayed_frames)]
    return residual_stft


def assign_masks(
    sources: Sequence[SeparatedSource], band: StftBand, *, parameters: MaskParameters = MASK_PARAMETERS
) -> list[SeparatedSource]:
    """Remove from each of 2 or more sources' masks the bins in which another source is more coherent."""
    scores = [
        compute_assignment_score(source.coherence, source.snr, parameters=parameters) for source in sources
    ]
    assigned_sources = []
    for index, source in enumerate(sources):
        min_score = _compute_max_of_others(scores, sources, index, band) - parameters.assignment_tolerance
        mask = source.time_frequency_mask & (source.is_diffuse or scores[index] >= min_score)
        assigned_sources.append(replace(source, time_frequency_mask=mask))
    return assigned_sources


def mark_interference(sources: Sequence[SeparatedSource], band: StftBand) -> list[SeparatedSource]:
    """Set the `interference_mask` of each of 2 or more sources."""
    tails_snr = [
        estimate_reverberation_tail(source.snr, source.time_frequency_mask, band) for source in sources
    ]
    marked_sources = []
    for index, source in enumerate(sources):
        interference_snr = _compute_max_of_others(tails_snr, sources, index, band)
        is_interference = ~source.time_frequency_mask & (interference_snr > np.maximum(tails_snr[index], 1))
        marked_sources.append(replace(source, interference_mask=is_interference))
    return marked_sources


def _compute_max_of_others(
    spectrograms: Sequence[FloatArray], sources: Sequence[SeparatedSource], index: int, band: StftBand
) -> FloatArray:
    """Return the maximum of the other sources' spectrograms, shifted to the timing of source `index`."""
    mean_delays_samples = [source.tdoa_estimate.delays_samples.mean() for source in sources]
    shifted = []
    for other_index, spectrogram in enumerate(spectrograms):
        if other_index != index:
            shift_frames = round(
                (mean_delays_samples[other_index] - mean_delays_samples[index]) / band.hop_length
            )
            frame_indices = (np.arange(len(spectrogram)) - shift_frames).clip(0, len(spectrogram) - 1)
            shifted.append(spectrogram[frame_indices])
    return np.asarray(np.max(shifted, axis=0))
