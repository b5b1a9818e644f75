"""The arrays, background noise and levels of all rendered audio. Audio has shape (samples, channels)."""

from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from scipy import fft, ndimage, signal

from station.config.schema import ArrayConfig, Config
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ

NOISE_LEVEL = 0.002  # as `measure_level` gives it
LEVEL_BAND_HZ = (1000, 8000)
LEVEL_FRAME_SAMPLES = SAMPLE_RATE_HZ // 50
GUST_INTERVAL_SAMPLES = 4 * SAMPLE_RATE_HZ
GUST_DEVIATION_DB = 1.5
RUMBLE_CORNER_HZ = 250

_CORNERS = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) / 2
ARRAYS_M: dict[str, FloatArray] = {
    "square7": np.c_[7 * _CORNERS, np.full(4, 0.3)],
    "square14": np.c_[14 * _CORNERS, np.full(4, 0.3)],
    "uneven": np.array([[7.9, 5.2, 1.2], [-6.1, 7.7, 2.6], [-7.4, -6.3, 1.0], [5.8, -8.0, 2.2]]),
}
SQUARE_M = ARRAYS_M["square14"]
SQUARE_SPEED_OF_SOUND_M_S = 343
SQUARE_CONFIG = Config(array=ArrayConfig(microphones=tuple(map(tuple, SQUARE_M.tolist())), temperature_c=20))


def convert_db_to_gain(level_db: float) -> float:
    """Return the ratio of amplitudes."""
    return float(10 ** (level_db / 20))


def read_channels(path: Path) -> FloatArray:
    """Return a file's audio at SAMPLE_RATE_HZ."""
    audio, sample_rate_hz = soundfile.read(path, always_2d=True)
    return np.asarray(signal.resample_poly(audio, SAMPLE_RATE_HZ, sample_rate_hz))


def read_waveform(path: Path) -> FloatArray:
    """Return a file's first channel at SAMPLE_RATE_HZ."""
    return read_channels(path)[:, 0]


def write_audio(path: Path, audio: FloatArray, subtype: str = "PCM_16") -> Path:
    """Write `audio`, attenuated if it would clip, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio / max(1, np.abs(audio).max() / 0.9), SAMPLE_RATE_HZ, subtype)
    return path


def filter_band(waveform: FloatArray, band_hz: tuple[float, float]) -> FloatArray:
    """Apply a Butterworth band-pass filter."""
    return np.asarray(
        signal.sosfilt(signal.butter(4, band_hz, "band", fs=SAMPLE_RATE_HZ, output="sos"), waveform)
    )


def measure_level(waveform: FloatArray) -> float:
    """Return the RMS in LEVEL_BAND_HZ of the louder half of the 20 ms frames."""
    sample_count = len(waveform) - len(waveform) % LEVEL_FRAME_SAMPLES
    frames = filter_band(waveform[:sample_count], LEVEL_BAND_HZ).reshape(-1, LEVEL_FRAME_SAMPLES)
    powers = np.square(frames).mean(axis=1)
    return float(np.sqrt(powers[powers >= np.median(powers)].mean()))


def scale_to_snr(waveform: FloatArray, snr_db: float) -> FloatArray:
    """Return `waveform` at `snr_db` above the background."""
    return waveform * (NOISE_LEVEL * convert_db_to_gain(snr_db) / measure_level(waveform))


@cache
def read_denoised_song(path: Path) -> FloatArray:
    """Return a song, trimmed and without its recording's noise, which would be unrealistically coherent."""
    waveform = read_waveform(path)
    transform = signal.ShortTimeFFT(signal.windows.hann(512, sym=False), 128, SAMPLE_RATE_HZ)
    spectrum = transform.stft(waveform)
    magnitudes = np.abs(spectrum) * (transform.f > LEVEL_BAND_HZ[0])[:, None]
    noise_floor = np.percentile(magnitudes, 30, axis=1, keepdims=True)
    mask = magnitudes > np.maximum(6 * noise_floor, magnitudes.max() / 40)
    song = transform.istft(spectrum * ndimage.gaussian_filter(mask.astype(float), 1), k1=len(waveform))
    loud_indices = np.flatnonzero(np.abs(song) > np.abs(song).max() / 15)
    return np.asarray(song[loud_indices[0] : loud_indices[-1]])


def generate_background(sample_count: int, rng: np.random.Generator) -> FloatArray:
    """Return four independent channels of pink noise and wind rumble, with common gusts."""
    frequencies_hz = fft.rfftfreq(sample_count, 1 / SAMPLE_RATE_HZ).clip(20)
    gains = (1 + (RUMBLE_CORNER_HZ / frequencies_hz) ** 2) / np.sqrt(frequencies_hz)
    gust_indices = np.arange(0, sample_count + GUST_INTERVAL_SAMPLES, GUST_INTERVAL_SAMPLES)
    gust_gains = 10 ** (rng.normal(0, GUST_DEVIATION_DB, len(gust_indices)) / 20)
    spectra = fft.rfft(rng.normal(size=(len(SQUARE_M), sample_count)).astype(np.float32))
    channels = fft.irfft(spectra * gains.astype(np.float32), sample_count)
    envelope = np.interp(np.arange(sample_count), gust_indices, gust_gains)
    envelope *= NOISE_LEVEL / measure_level(channels[0][: 10 * SAMPLE_RATE_HZ])
    return np.asarray((channels * envelope.astype(np.float32)).T)
