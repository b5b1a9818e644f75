"""Compare the spectrogram of a synthetic song with that of the recording.

The error between two magnitude spectrograms a and b is sum((a - b)²) / sum(a² + b²): 0 if they are
equal, and 1 if they have no bin in common. The synthetic song first gets the recording's energy, and the
reverberation that fits best, since neither is a property of the theme.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage, signal

from station.core.arrays import FloatArray
from station_tools.fitting.notes import HOP_LENGTH, HOP_S
from station_tools.fitting.spectrogram import MIN_POWER, Spectrogram, compute_spectrogram
from station_tools.synthesis.syrinx import synthesize_song
from station_tools.synthesis.theme import Syllable, Theme

DECIMATION = 2  # frames are compared at this multiple of HOP_S
FRAME_S = DECIMATION * HOP_S
SMOOTHING_FRAMES = 5  # about 15 ms, so that the phase of a buzz does not count
SONG_MARGIN_S = 0.5  # recorded sound this near to the synthetic song counts as omitted
SYLLABLE_MARGIN_HZ = 1500  # around the pitch range of a syllable
REVERBERATION_TIME_CONSTANTS_S = (0.02, 0.07, 0.2)  # of the power
REVERBERATION_ENERGY_RATIOS = (0.05, 0.2, 0.7)  # to the direct sound


@dataclass(frozen=True, kw_only=True)
class SpectrogramComparison:
    """Smoothed magnitudes of a recording and of a theme, each of shape (frames, bins)."""

    frequencies_hz: FloatArray
    real: FloatArray
    synthetic: FloatArray

    @classmethod
    def from_theme(cls, spectrogram: Spectrogram, theme: Theme) -> Self:
        """Synthesize a theme whose times are those of the recording."""
        real = spectrogram.excess_powers[::DECIMATION].copy()
        start_s = min(syllable.start_s for syllable in theme.syllables) - SONG_MARGIN_S
        real[: max(0, round(start_s / FRAME_S))] = 0
        real = _smooth_powers(real[: round((theme.duration_s + SONG_MARGIN_S) / FRAME_S)]) ** 0.5

        direct = compute_spectrogram(synthesize_song(theme), spectrogram.bins, DECIMATION * HOP_LENGTH)
        direct = _smooth_powers(np.pad(direct, ((0, len(real)), (0, 0)))[: len(real)])
        return cls(
            frequencies_hz=spectrogram.frequencies_hz, real=real, synthetic=_fit_reverberation(direct, real)
        )

    def compute_song_error(self) -> float:
        """Return the error of the whole song, in which the loud syllables weigh most."""
        return _compute_error(self.real, self.synthetic)

    def compute_syllable_error(self, syllable: Syllable, background_db: FloatArray) -> float:
        """Return the error in the frames of a syllable and the bins around its pitch.

        Args:
            background_db: The level of other birds, shape (bins,). A frame that does not exceed it
                counts as silent, so a syllable that was fitted to those birds has an error near 1.
        """
        real, synthetic = self._extract_syllable(syllable)
        is_above_background = (real > 10 ** (background_db / 20)).any(axis=2, keepdims=True)
        return _compute_error(real * is_above_background, synthetic)

    def compute_shape_error(self, syllable: Syllable) -> float:
        """Return the error of a syllable at the level that fits best."""
        real, synthetic = self._extract_syllable(syllable)
        return _compute_error(
            real, synthetic * np.linalg.norm(real) / np.linalg.norm(synthetic).clip(MIN_POWER)
        )

    def _extract_syllable(self, syllable: Syllable) -> tuple[FloatArray, FloatArray]:
        """Return the real and the synthetic magnitudes, each of shape (repeats, frames, bins)."""
        onsets = np.rint(syllable.compute_onsets_s() / FRAME_S)
        frames = onsets.astype(int)[:, None] + np.arange(max(1, round(syllable.duration_s / FRAME_S)))
        pitch_hz = syllable.compute_pitch_hz(np.linspace(0, 1, frames.shape[1]))
        is_near = np.abs(self.frequencies_hz - pitch_hz[:, None]) < SYLLABLE_MARGIN_HZ
        frames = frames.clip(0, len(self.real) - 1)
        return self.real[frames] * is_near, self.synthetic[frames] * is_near


def _smooth_powers(powers: FloatArray) -> FloatArray:
    return np.asarray(ndimage.uniform_filter1d(powers, SMOOTHING_FRAMES, axis=0).clip(MIN_POWER))


def _fit_reverberation(direct_powers: FloatArray, real: FloatArray) -> FloatArray:
    """Return the magnitudes nearest to `real`, of the direct sound plus an exponentially decaying tail."""

    def compute_correlation(powers: FloatArray) -> float:
        return float(np.vdot(np.sqrt(powers), real) / np.sqrt(powers.sum()))

    best_powers = direct_powers
    best_correlation = compute_correlation(direct_powers)
    for time_constant_s in REVERBERATION_TIME_CONSTANTS_S:
        pole = np.exp(-FRAME_S / time_constant_s)
        tail = signal.lfilter([0, 1 - pole], [1, -pole], direct_powers, axis=0).astype(np.float32, order="C")
        for energy_ratio in REVERBERATION_ENERGY_RATIOS:
            powers = direct_powers + energy_ratio * tail
            correlation = compute_correlation(powers)
            if correlation > best_correlation:
                best_powers = powers
                best_correlation = correlation
    return np.asarray(np.sqrt(best_powers / best_powers.sum()) * np.linalg.norm(real))


def _compute_error(real: FloatArray, synthetic: FloatArray) -> float:
    return float(
        np.square(real - synthetic).sum() / (np.square(real) + np.square(synthetic)).sum().clip(MIN_POWER)
    )
