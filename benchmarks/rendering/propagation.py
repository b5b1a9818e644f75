"""Outdoor propagation: spreading, absorption, a ground reflection, echoes from trunks, and reverberation."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from benchmarks.rendering.signals import convert_db_to_gain
from station.core.arrays import ComplexArray, FloatArray
from station.core.constants import SAMPLE_RATE_HZ

GROUND_REFLECTION = 0.4
PATH_JITTER_M = 0.004  # from turbulence and head movements
TRUNK_CROSS_SECTION_M = 0.1
TRUNK_DETOUR_M = 0.05
MAX_ECHO_GAIN = 0.5
MAX_ECHO_DELAY_S = 0.4
REVERBERATION_DELAY_S = 0.003
REVERBERATION_REFERENCE_M = 10


@dataclass(frozen=True, kw_only=True)
class Habitat:
    """The acoustics of a kind of scene."""

    snr_range_db: tuple[float, float]  # at the array's centre
    trunk_count: int
    reverberation_db: float  # relative to the direct sound at REVERBERATION_REFERENCE_M
    rt60_s: float
    overlap_probability: float = 0  # that the second song of a pair starts within a second of the first


HABITATS = {
    "open": Habitat(snr_range_db=(10, 25), trunk_count=3, reverberation_db=-18, rt60_s=0.25),
    "woodland": Habitat(snr_range_db=(3, 18), trunk_count=40, reverberation_db=-7, rt60_s=0.7),
    "faint": Habitat(snr_range_db=(-10, 0), trunk_count=10, reverberation_db=-12, rt60_s=0.4),
    "chorus": Habitat(
        snr_range_db=(8, 18), trunk_count=10, reverberation_db=-14, rt60_s=0.4, overlap_probability=1
    ),
}


class Site:
    """An array in a habitat, with a random temperature and random trunks."""

    def __init__(self, habitat: Habitat, microphones_m: FloatArray, rng: np.random.Generator) -> None:
        self.habitat = habitat
        self.microphones_m = microphones_m
        self.temperature_c = rng.uniform(5, 30)
        self.speed_of_sound_m_s = 331.3 * (1 + self.temperature_c / 273.15) ** 0.5
        self._trunks_m = np.c_[
            rng.uniform(-30, 30, (habitat.trunk_count, 2)), rng.uniform(1, 5, habitat.trunk_count)
        ]
        self._rng = rng

    def propagate_song(self, song: FloatArray, source_m: FloatArray) -> FloatArray:
        """Return the audio at the microphones, from the time of emission. `song` is its waveform at 1 m."""
        padding_samples = int((MAX_ECHO_DELAY_S + self.habitat.rt60_s) * SAMPLE_RATE_HZ)
        length = fft.next_fast_len(len(song) + padding_samples, real=True)
        responses = [
            self._compute_response(source_m, microphone_m, length) for microphone_m in self.microphones_m
        ]
        return np.asarray(fft.irfft(fft.rfft(song, length) * responses, length).T)

    def _compute_response(self, source_m: FloatArray, microphone_m: FloatArray, length: int) -> ComplexArray:
        """Return the frequency response from the source to one microphone."""
        direct_m = float(np.linalg.norm(source_m - microphone_m)) + self._rng.normal(0, PATH_JITTER_M)
        reflected_m = np.linalg.norm(source_m * (1, 1, -1) - microphone_m)
        incident_m = np.linalg.norm(self._trunks_m - source_m, axis=1)
        scattered_m = np.linalg.norm(self._trunks_m - microphone_m, axis=1)
        echo_gains = np.sqrt(TRUNK_CROSS_SECTION_M * (1 / incident_m + 1 / scattered_m)).clip(
            0, MAX_ECHO_GAIN
        )
        distances_m = np.r_[direct_m, reflected_m, incident_m + scattered_m + TRUNK_DETOUR_M]
        gains = np.r_[1, GROUND_REFLECTION, echo_gains] / distances_m

        # Single precision is several times faster, and its phase error is under 0.01 rad.
        frequencies_hz = fft.rfftfreq(length, 1 / SAMPLE_RATE_HZ).astype(np.float32)
        absorption_db_m = 0.03 * (frequencies_hz / 4000) ** 1.6
        response = fft.rfft(self._generate_reverberation(direct_m, length))
        for distance_m, gain in zip(distances_m.tolist(), gains.tolist(), strict=True):
            magnitudes = gain * np.exp(absorption_db_m * float(-distance_m * np.log(10) / 20))
            phases = frequencies_hz * (2 * np.pi * distance_m / self.speed_of_sound_m_s)
            response.real += magnitudes * np.cos(phases)
            response.imag -= magnitudes * np.sin(phases)
        return np.asarray(response)

    def _generate_reverberation(self, direct_m: float, length: int) -> FloatArray:
        """Return decaying noise, whose energy falls with the distance more slowly than the direct sound's."""
        times_s = (
            np.arange(length) / SAMPLE_RATE_HZ - direct_m / self.speed_of_sound_m_s - REVERBERATION_DELAY_S
        )
        tail = (
            self._rng.normal(size=length) * (times_s > 0) * 10 ** (-3 * times_s.clip(0) / self.habitat.rt60_s)
        )
        gain = convert_db_to_gain(self.habitat.reverberation_db) / np.sqrt(
            REVERBERATION_REFERENCE_M * direct_m
        )
        return np.asarray(tail * gain / np.linalg.norm(tail))
