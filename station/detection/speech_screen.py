"""The speech screen, which all audio passes before it is stored as a clip, a minute or an example.

The harmonic VAD finds voices far below a song's level, and the sound classifier finds whispers. The
classifier also overrules the VAD where the harmonics are a bird's, as those of a crow or a grouse are.
"""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
import soxr

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.detection.sound_classifier import STEP_S, SoundMap, get_shipped_classifier
from station.detection.vad import find_voiced_times
from station.dsp.filters import compute_moving_average
from station.dsp.noise_floor import estimate_noise_floor_from_powers
from station.dsp.stft import StftBand, compute_power, compute_stft

SCREEN_BAND = StftBand.from_frequencies(1000, 10_000)  # the classifier sees all bins below its upper edge
DECIMATION_FACTOR = 2  # that band fits in half the sample rate, which is also the rate of stored clips
SCREEN_SAMPLE_RATE_HZ = SAMPLE_RATE_HZ // DECIMATION_FACTOR
SCREEN_N_FFT = SCREEN_BAND.n_fft // DECIMATION_FACTOR
WINDOW_S = 10  # longer audio is screened in parts, which bounds the memory
MIN_FLOOR_TO_PEAK_RATIO = 1e-7  # a lower floor is digital silence


@dataclass(frozen=True, kw_only=True)
class SpeechScreenParameters:
    """Tuned on half of the speakers of docs/measurements.md. Cells and steps are those of a `SoundMap`."""

    min_speech_probability: float = 0.5  # of a cell
    min_speech_cell_count: int = 15  # in one part

    # The pipeline has classified a song already, against a longer estimate of the noise floor.
    min_decisive_probability: float = 0.7  # of any cell there, for the song to count as speech
    max_negligible_probability: float = 0.05  # of all cells there, for only the VAD to be applied

    # A voiced step is a bird's if its most probable cells below 1.4 kHz meet both limits.
    harmonic_band_count: int = 7
    smoothing_steps: int = 5
    min_bird_probability: float = 0.25
    max_speech_probability: float = 0.15
    min_bird_fraction: float = 0.6  # of the voiced steps


SPEECH_SCREEN_PARAMETERS = SpeechScreenParameters()


@dataclass(frozen=True, eq=False)
class ScreenedAudio:
    """A mono waveform that is screened at most once, even if it becomes both a clip and an example."""

    waveform: FloatArray
    _: KW_ONLY
    sample_rate_hz: int = SAMPLE_RATE_HZ
    # The highest of any cell, from an earlier classification in SCREEN_BAND by the shipped model.
    speech_probability: float | None = None
    parameters: SpeechScreenParameters = SPEECH_SCREEN_PARAMETERS

    @cached_property
    def decimated_waveform(self) -> FloatArray:
        """The waveform at SCREEN_SAMPLE_RATE_HZ."""
        if self.sample_rate_hz == SCREEN_SAMPLE_RATE_HZ:
            return self.waveform
        return np.asarray(soxr.resample(self.waveform, self.sample_rate_hz, SCREEN_SAMPLE_RATE_HZ))

    @cached_property
    def contains_speech(self) -> bool:
        """Whether it may contain speech, voiced or whispered."""
        if (self.speech_probability or 0) > self.parameters.min_decisive_probability:
            return True
        part_count = 1 + len(self.decimated_waveform) // (WINDOW_S * SCREEN_SAMPLE_RATE_HZ)
        return any(map(self._is_speech, np.array_split(self.decimated_waveform, part_count)))

    def _is_speech(self, part: FloatArray) -> bool:
        if len(part) < SCREEN_N_FFT or not part.any():
            return False
        parameters = self.parameters
        voiced_times_s = find_voiced_times(part, SCREEN_SAMPLE_RATE_HZ)
        probability = self.speech_probability
        if (
            probability is not None
            and probability < parameters.max_negligible_probability
            and not len(voiced_times_s)
        ):
            return False
        sound_map = _classify_waveform(part)
        return _has_speech_cells(sound_map, parameters) or _has_human_harmonics(
            sound_map, voiced_times_s, parameters
        )


def _classify_waveform(waveform: FloatArray) -> SoundMap:
    band = SCREEN_BAND
    power = compute_power(compute_stft(waveform, SCREEN_N_FFT, SCREEN_N_FFT // 2, slice(band.stop_bin)))
    min_floor = MIN_FLOOR_TO_PEAK_RATIO * power[:, band.bins].max()
    noise_floor = np.maximum(estimate_noise_floor_from_powers(power[None, ::2])[0], min_floor)
    # A model that a user has fine-tuned may have unlearned speech.
    return get_shipped_classifier().classify_cells(power / noise_floor, noise_floor, band.n_fft)


def _has_speech_cells(sound_map: SoundMap, parameters: SpeechScreenParameters) -> bool:
    is_speech = sound_map.speech_probabilities > parameters.min_speech_probability
    return bool(is_speech.sum() >= parameters.min_speech_cell_count)


def _has_human_harmonics(
    sound_map: SoundMap, voiced_times_s: FloatArray, parameters: SpeechScreenParameters
) -> bool:
    if not len(voiced_times_s):
        return False
    peaks = sound_map.probabilities[:, : parameters.harmonic_band_count].max(axis=1)
    smoothed = compute_moving_average(peaks, parameters.smoothing_steps, axis=0)
    bird, speech, _ = smoothed[(voiced_times_s / STEP_S).astype(int)].T
    is_bird = (bird > parameters.min_bird_probability) & (speech < parameters.max_speech_probability)
    return bool(is_bird.mean() < parameters.min_bird_fraction)
