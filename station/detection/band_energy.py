"""A subband energy detector with an adaptive threshold.

The SNR of each subband is computed from the STFT and compared with statistics of the last 10 s. Their
window is finite and aligned to the sample index, so the result depends neither on the block size nor on
audio that is more than 12 s old. Time is counted in steps of DECISION_HOP_SAMPLES.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from station.core.arrays import FloatArray
from station.dsp.filters import compute_winsorized_channel_mean
from station.dsp.noise_floor import (
    NOISE_FLOOR_PARAMETERS,
    average_frames,
    compute_noise_floor,
    compute_periodograms,
)
from station.dsp.stft import StftBand

DECISION_HOP_SAMPLES = 2048  # 46 ms; a multiple of every band's n_fft


@dataclass(frozen=True, kw_only=True)
class BandEnergyParameters:
    """Parameters of the band energy detector. Every SNR is a power ratio to the noise floor.

    Tuned on rendered scenes and the real recordings of docs/measurements.md.
    """

    subband_bins: int = 4  # STFT bins per subband
    update_interval_steps: int = 32  # between updates of the noise floor and the thresholds: 1.5 s
    history_intervals: int = 7  # update intervals that those statistics cover
    warm_up_intervals: int = 2  # the first intervals are compared with their own statistics
    peak_window_steps: int = 8  # the background's peak SNR is measured per window of this length
    peak_quantile: float = 1 / 6  # of those peaks: the level that the background nearly always attains
    threshold_margin: float = 1.25  # the threshold over that level
    min_threshold_snr: float = 1.5
    min_floor_step: float = 3.0  # a rise of the floor in one update, to which the earlier peaks are rescaled
    broadband_quantile: float = 0.25  # of the subbands' SNRs, which estimates the broadband gain
    broadband_quantile_bias: float = 0.92  # the value of that quantile that means unit gain
    min_broadband_gain: float = 0.7
    max_broadband_gain: float = 2.5  # a broadband rise up to this factor is attributed to wind or rain
    min_broadband_subbands: int = 12  # a narrower band has the constant gain min_broadband_gain
    reverberation_steps: int = 6  # how long a subband's peak masks the steps after it
    reverberation_fraction: float = 0.1  # of that peak; a lower SNR is its reverberation

    @property
    def warm_up_steps(self) -> int:
        """The length of audio that initializes the statistics."""
        return self.warm_up_intervals * self.update_interval_steps


BAND_ENERGY_PARAMETERS = BandEnergyParameters()


class BandEnergyDetector:
    """Computes a detection score for each step of one continuous multichannel stream."""

    def __init__(
        self, band: StftBand, channel_count: int, *, parameters: BandEnergyParameters = BAND_ENERGY_PARAMETERS
    ) -> None:
        self.parameters = parameters
        self.noise_floor: FloatArray = np.zeros((channel_count, band.stop_bin), np.float32)
        self.step_count = 0
        self._band = band
        subband_count = (band.stop_bin - band.start_bin) // parameters.subband_bins
        bin_membership = np.repeat(np.eye(subband_count, dtype=np.float32), parameters.subband_bins, axis=0)
        self._filterbank = bin_membership / parameters.subband_bins  # shape (bins, subbands)
        self._bins = slice(band.start_bin, band.start_bin + len(self._filterbank))
        self._threshold_snr: FloatArray = np.zeros(subband_count, np.float32)
        self._previous_channel_snr: FloatArray = np.ones((channel_count, 1, subband_count), np.float32)
        self._recent_snr: FloatArray = np.ones((parameters.reverberation_steps, subband_count), np.float32)
        # One entry per block of the current update interval.
        self._interval_powers: list[FloatArray] = []
        self._interval_snr: list[FloatArray] = []
        # One entry per completed update interval.
        self._chunk_power_history: deque[FloatArray] = deque(maxlen=parameters.history_intervals)
        self._peak_snr_history: deque[FloatArray] = deque(maxlen=parameters.history_intervals)

    @property
    def steps_until_update(self) -> int:
        """The maximum length of the next block, which must not cross an update of the statistics."""
        interval_steps = self.parameters.update_interval_steps
        return interval_steps - self.step_count % interval_steps

    def initialize_statistics(self, audio: FloatArray) -> None:
        """Estimate the noise floor and thresholds from the start of the stream, without consuming it."""
        powers = compute_periodograms(audio, self._band)
        chunk_frames = min(NOISE_FLOOR_PARAMETERS.chunk_frames, powers.shape[1])
        self.noise_floor = compute_noise_floor(average_frames(powers, chunk_frames))
        self._update_thresholds(self._compute_window_peaks(self._compute_subband_snr(powers)))
        self._previous_channel_snr = np.ones_like(self._previous_channel_snr)

    def process_block(self, powers: FloatArray) -> FloatArray:
        """Return each step's score: the sum over active subbands of ln(SNR / background peak SNR).

        Args:
            powers: As from `compute_periodograms`, for up to `steps_until_update` whole steps.

        Returns:
            Shape (steps,); 0 for background.
        """
        parameters = self.parameters
        snr = self._compute_subband_snr(powers)

        extended_snr = np.concatenate([self._recent_snr, snr])
        self._recent_snr = extended_snr[-parameters.reverberation_steps :]
        delayed_snr = [extended_snr[start : start + len(snr)] for start in range(len(self._recent_snr))]
        reverberation_snr = parameters.reverberation_fraction * np.max(delayed_snr, axis=0)
        is_active = (snr > self._threshold_snr) & (snr > reverberation_snr)
        log_excess = np.log(np.maximum(snr * parameters.threshold_margin / self._threshold_snr, 1))

        self.step_count += len(snr)
        self._interval_powers.append(powers)
        self._interval_snr.append(snr)
        if self.step_count % parameters.update_interval_steps == 0:
            self._update_statistics()
        return np.asarray((is_active * log_excess).sum(axis=1))

    def _compute_subband_snr(self, powers: FloatArray) -> FloatArray:
        """Return the SNR (steps, subbands), averaged over channels and two steps, without broadband gain."""
        bins = self._bins
        frames_per_step = DECISION_HOP_SAMPLES // self._band.n_fft
        bin_snr = average_frames(powers[..., bins], frames_per_step) / self.noise_floor[:, None, bins]
        channel_snr = np.concatenate([self._previous_channel_snr, bin_snr @ self._filterbank], axis=1)
        self._previous_channel_snr = channel_snr[:, -1:]
        snr = compute_winsorized_channel_mean(channel_snr[:, 1:] + channel_snr[:, :-1]) / 2
        return np.asarray(snr / self._estimate_broadband_gain(snr))

    def _estimate_broadband_gain(self, snr: FloatArray) -> FloatArray:
        """Return the factor (steps, 1) by which wind or rain has raised all subbands."""
        parameters = self.parameters
        subband_count = snr.shape[1]
        rank = int(parameters.broadband_quantile * subband_count)
        gain = np.sort(snr, axis=1)[:, rank, None] / parameters.broadband_quantile_bias
        is_wideband = subband_count >= parameters.min_broadband_subbands
        max_gain = parameters.max_broadband_gain if is_wideband else parameters.min_broadband_gain
        return gain.clip(parameters.min_broadband_gain, max_gain)

    def _compute_window_peaks(self, snr: FloatArray) -> FloatArray:
        return np.maximum.reduceat(snr, np.arange(0, len(snr), self.parameters.peak_window_steps))

    def _update_statistics(self) -> None:
        powers = np.concatenate(self._interval_powers, axis=1)
        self._chunk_power_history.append(average_frames(powers, NOISE_FLOOR_PARAMETERS.chunk_frames))
        self._peak_snr_history.append(self._compute_window_peaks(np.concatenate(self._interval_snr)))
        self._interval_powers.clear()
        self._interval_snr.clear()
        if len(self._chunk_power_history) >= self.parameters.warm_up_intervals:
            previous_floor = self.noise_floor
            self.noise_floor = compute_noise_floor(np.concatenate(self._chunk_power_history, axis=1))
            self._rescale_peak_history(previous_floor / self.noise_floor)
            self._update_thresholds(np.concatenate(self._peak_snr_history))

    def _rescale_peak_history(self, floor_ratios: FloatArray) -> None:
        """After a step up of the floor, SNRs over the old floor would raise the threshold above any song."""
        subband_ratios = 1 / compute_winsorized_channel_mean(
            1 / (floor_ratios[:, self._bins] @ self._filterbank)
        )
        has_stepped = subband_ratios * self.parameters.min_floor_step < 1
        if has_stepped.any():
            for peak_snr in self._peak_snr_history:
                peak_snr[:, has_stepped] *= subband_ratios[has_stepped]

    def _update_thresholds(self, peak_snr: FloatArray) -> None:
        # Crickets, rain and a distant chorus raise the peak of every window; a song does not.
        parameters = self.parameters
        background_snr = np.sort(peak_snr, axis=0)[int(parameters.peak_quantile * len(peak_snr))]
        self._threshold_snr = np.maximum(
            parameters.min_threshold_snr, parameters.threshold_margin * background_snr
        )
