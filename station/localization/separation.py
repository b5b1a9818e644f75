"""Separate simultaneous songs by iterative localization, time-frequency masking and beamforming.

Two songs seldom occupy the same STFT bin. So each iteration localizes the strongest source, aligns the
channels on its TDOAs, masks the bins that are coherent there, and removes those bins and their reverberation
tail from the localizer's input. An SNR is a bin's power over the noise floor, as a linear ratio.

Reference: Yilmaz and Rickard (2004), "Blind separation of speech mixtures via time-frequency masking", for
the assumption of disjoint bins.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from station.audio.channel_health import find_channel_faults
from station.core.arrays import BoolArray, ComplexArray, FloatArray
from station.core.events import Temperature
from station.dsp.filters import compute_quantile
from station.dsp.stft import StftBand, compute_power, compute_stft
from station.localization.gcc import apply_gcc_weighting_in_place
from station.localization.localizer import Localizer, TdoaEstimate
from station.localization.masks import (
    count_unexplained_bins,
    estimate_reverberation_tail,
)
from station.localization.precedence import apply_precedence_weighting
from station.localization.result import LocalizationResult, UnlocatedReason
from station.localization.sources import (
    SEPARATION_PARAMETERS,
    SeparatedSource,
    SeparationParameters,
    assign_masks,
    extract_source,
    mark_interference,
    suppress_source,
)


class SourceSeparator:
    """The separator of one segment. Its methods change neither its state nor its inputs.

    Args:
        audio: float32, shape (channels, samples), at least `band.n_fft` samples long.
        noise_floor: Noise power, shape (channels, bins from 0 Hz).
        stft: The band's STFT of `audio`, if it is already computed. It is overwritten.
    """

    def __init__(
        self,
        audio: FloatArray,
        noise_floor: FloatArray,
        band: StftBand,
        *,
        stft: ComplexArray | None = None,
        parameters: SeparationParameters = SEPARATION_PARAMETERS,
    ) -> None:
        self._audio = audio
        self._band = band
        self._parameters = parameters
        self._channel_faults = find_channel_faults(audio)
        if stft is None:
            stft = compute_stft(audio, band.n_fft, band.hop_length, band.bins)
        self._noise_floor = adapt_noise_floor(noise_floor, compute_power(stft), band, parameters=parameters)
        self._weight_stft_in_place(stft)
        self._weighted_stft = stft

    def extract_strongest_source(
        self, localizer: Localizer | None, temperature: Temperature
    ) -> SeparatedSource:
        """Return the strongest source. An impulsive source is localized after precedence weighting."""
        if not localizer:
            return self._extract_unlocalized_source()
        band = self._band
        stft = self._weighted_stft
        onset_audio = apply_precedence_weighting(self._audio)
        if onset_audio is not self._audio:
            stft = compute_stft(onset_audio, band.n_fft, band.hop_length, band.bins)
            self._weight_stft_in_place(stft)
        return self.extract_source_at(localizer.localize_source(stft, band, temperature))

    def extract_source_at(self, estimate: TdoaEstimate) -> SeparatedSource:
        """Return the source with the TDOAs of `estimate`, as if there were no other."""
        return self._extract_source(estimate, np.zeros(self._weighted_stft.shape[1:], np.float32))

    def separate_sources(
        self, localizer: Localizer | None, temperature: Temperature
    ) -> list[SeparatedSource]:
        """Return at least one source, strongest first. Only the last can be without TDOAs."""
        if not localizer:
            return [self._extract_unlocalized_source()]
        parameters = self._parameters
        sources: list[SeparatedSource] = []
        residual_stft = self._weighted_stft
        tail_snr: FloatArray = np.zeros(residual_stft.shape[1:], np.float32)
        for _ in range(parameters.max_iteration_count):
            estimate = localizer.localize_source(residual_stft, self._band, temperature)
            duplicate_index = _find_same_source(estimate, sources)
            if (
                sources
                and duplicate_index is None
                and estimate.peak_ratio < parameters.min_further_peak_ratio
            ):
                estimate = estimate.discard_tdoas()
            source = self._extract_source(estimate, tail_snr)

            has_tdoas = estimate.result.evidence is not None
            bin_count = np.count_nonzero(source.time_frequency_mask)
            min_bin_count = parameters.min_bin_count if has_tdoas else parameters.min_incoherent_bin_count
            if duplicate_index is not None:
                merged_mask = sources[duplicate_index].time_frequency_mask | source.time_frequency_mask
                sources[duplicate_index] = replace(sources[duplicate_index], time_frequency_mask=merged_mask)
            elif not sources or bin_count >= min_bin_count:
                sources.append(source)
            if not has_tdoas or bin_count == 0:
                break

            source_tail_snr = estimate_reverberation_tail(source.snr, source.time_frequency_mask, self._band)
            tail_snr = np.maximum(tail_snr, source_tail_snr)
            if count_unexplained_bins(source.snr, tail_snr) < parameters.min_bin_count:
                break
            residual_stft = suppress_source(residual_stft, source, source_tail_snr, self._band)
        if len(sources) == 1:
            return sources
        return mark_interference(assign_masks(sources, self._band), self._band)

    def localize_bins(
        self,
        localizer: Localizer,
        temperature: Temperature,
        source: SeparatedSource,
        frames: slice,
        mask: BoolArray,
    ) -> TdoaEstimate:
        """Localize a part of a source on its bins alone. `mask` has shape (those frames, bins of the band).

        The part may be another bird's, so the mask is widened in time by the largest possible TDOA.
        """
        band = self._band
        margin = localizer.grid.compute_max_lag_samples(temperature) // band.hop_length + 1
        start = max(0, frames.start - margin)
        stft = self._weighted_stft[:, start : frames.stop + margin]
        counts = np.zeros((stft.shape[1] + 2 * margin + 1, mask.shape[1]), np.int32)
        counts[margin + 1 + frames.start - start :][: len(mask)] = mask
        np.cumsum(counts, axis=0, out=counts)
        is_near = counts[2 * margin + 1 :] > counts[: -2 * margin - 1]
        estimate = localizer.localize_source(stft * is_near, band, temperature)
        is_significant = estimate.peak_ratio >= self._parameters.min_part_peak_ratio
        if not (is_significant or estimate.is_same_source(source.tdoa_estimate)):
            estimate = estimate.discard_tdoas()
        return self._add_channel_faults(estimate)

    def _extract_unlocalized_source(self) -> SeparatedSource:
        is_valid = np.array([index + 1 not in self._channel_faults for index in range(len(self._audio))])
        estimate = TdoaEstimate(
            result=LocalizationResult(unlocated=UnlocatedReason.NO_ARRAY),
            delays_samples=np.zeros(len(self._audio), int),
            valid_channel_mask=is_valid | ~is_valid.any(),  # both channels of a copy are faulty
            peak_ratio=0.0,
        )
        tail_snr = np.zeros(self._weighted_stft.shape[1:], np.float32)
        return extract_source(self._audio, self._noise_floor, estimate, tail_snr, self._band)

    def _weight_stft_in_place(self, stft: ComplexArray) -> None:
        """Prepare the localizer's input: normalize by the noise floor, mute faulty channels and weight."""
        gains = 1 / np.sqrt(self._noise_floor[:, None, self._band.bins])
        gains[[channel_number - 1 for channel_number in self._channel_faults]] = 0
        stft *= gains
        apply_gcc_weighting_in_place(stft)

    def _extract_source(self, estimate: TdoaEstimate, tail_snr: FloatArray) -> SeparatedSource:
        estimate = self._add_channel_faults(estimate)
        return extract_source(self._audio, self._noise_floor, estimate, tail_snr, self._band)

    def _add_channel_faults(self, estimate: TdoaEstimate) -> TdoaEstimate:
        """Record the channel faults that may explain missing TDOAs."""
        if self._channel_faults and not estimate.result.evidence:
            return replace(estimate, result=replace(estimate.result, channel_faults=self._channel_faults))
        return estimate


def adapt_noise_floor(
    noise_floor: FloatArray,
    powers: FloatArray,
    band: StftBand,
    *,
    parameters: SeparationParameters = SEPARATION_PARAMETERS,
) -> FloatArray:
    """Scale the noise floor by the segment's broadband gain, and limit the dynamic range.

    Args:
        noise_floor: Shape (channels, bins from 0 Hz), as is the result.
        powers: The segment's periodograms, shape (channels, frames, bins of the band).
    """
    frame_stride, bin_stride = parameters.broadband_gain_strides
    snr = powers[:, ::frame_stride, ::bin_stride] / noise_floor[:, band.bins][:, None, ::bin_stride]
    quantile = parameters.broadband_gain_quantile
    expected_snr = np.log(1 / (1 - quantile))  # periodograms of noise are exponentially distributed
    gain = float(np.clip(compute_quantile(snr, quantile) / expected_snr, *parameters.broadband_gain_range))
    min_floors = parameters.min_floor_to_peak_ratio * powers.max(axis=(1, 2))[:, None]
    return np.asarray(np.maximum(noise_floor * gain, min_floors))


def _find_same_source(estimate: TdoaEstimate, sources: Sequence[SeparatedSource]) -> int | None:
    for index, source in enumerate(sources):
        if estimate.is_same_source(source.tdoa_estimate):
            return index
    return None
