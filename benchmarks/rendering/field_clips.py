"""A real clip of one channel as a recording on the 14 m square, with all of its sounds from one position."""

from pathlib import Path

import numpy as np
from scipy import ndimage, signal

from benchmarks.rendering.signals import SQUARE_M, SQUARE_SPEED_OF_SOUND_M_S, read_waveform, write_audio
from station.core.arrays import ComplexArray, FloatArray
from station.core.constants import SAMPLE_RATE_HZ

LEAD_IN_S = 4  # of the clip's own stationary noise, from which the detector learns its floor
TAIL_S = 1
FADE_S = 0.01
N_FFT = 512
HOP_LENGTH = 128
EDGE_FRAME_COUNT = 8  # that the fade attenuates
MIN_POWER = 1e-20


def write_field_clips(paths: list[Path], output_directory: Path) -> None:
    """Write array/NAME/clip.wav and mono/NAME/clip.wav for each clip. Apart, they are not read as tracks."""
    for index, path in enumerate(paths):
        audio = spread_over_array(read_waveform(path), np.random.default_rng(index))
        write_audio(output_directory / "array" / path.stem / "clip.wav", audio, "PCM_24")
        write_audio(output_directory / "mono" / path.stem / "clip.wav", audio[:, 0], "PCM_24")


def spread_over_array(clip: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return four channels, with LEAD_IN_S before the clip and TAIL_S after it.

    The first is the clip itself. In the others, the STFT bins above its noise floor are delayed, and the
    remainder is independent noise with the same spectrum.
    """
    clip = clip[: len(clip) - len(clip) % HOP_LENGTH]
    fade = signal.windows.tukey(len(clip), 2 * FADE_S * SAMPLE_RATE_HZ / len(clip))
    spectrum = _compute_stft(clip * fade)
    powers = np.abs(spectrum) ** 2
    smoothed_powers = ndimage.uniform_filter1d(powers, 25, axis=1)
    noise_floor = 1.35 * np.percentile(smoothed_powers, 20, axis=1, keepdims=True).clip(MIN_POWER)
    mask = (1 - 2 * noise_floor / ndimage.uniform_filter(powers, (3, 5)).clip(MIN_POWER)).clip(0)

    lead_count = LEAD_IN_S * SAMPLE_RATE_HZ // HOP_LENGTH
    tail_count = TAIL_S * SAMPLE_RATE_HZ // HOP_LENGTH
    padding = ((0, 0), (lead_count, tail_count))
    foreground = _invert_stft(np.pad(spectrum * mask, padding))
    noise_powers = np.pad(ndimage.uniform_filter(powers * (1 - mask**2), (1, 9)), padding).clip(0)
    noise_powers[:, : lead_count + EDGE_FRAME_COUNT] = noise_floor
    noise_powers[:, -tail_count - EDGE_FRAME_COUNT :] = noise_floor

    ranges_m = np.linalg.norm(rng.uniform((-14, -14, 1), (14, 14, 5)) - SQUARE_M, axis=1)
    channels = []
    for delay_samples in np.rint((ranges_m - ranges_m[0]) / SQUARE_SPEED_OF_SOUND_M_S * SAMPLE_RATE_HZ):
        white = _compute_stft(rng.normal(size=len(foreground)))
        noise = _invert_stft(white * np.sqrt(noise_powers / np.mean(np.abs(white) ** 2)))
        channels.append(np.roll(foreground, int(delay_samples)) + noise)
    original = channels[0][lead_count * HOP_LENGTH :][: len(clip)]
    original[:] = clip * fade + original * np.sqrt(1 - fade**2)
    return np.stack(channels, axis=1)


def _compute_stft(waveform: FloatArray) -> ComplexArray:
    return np.asarray(signal.stft(waveform.astype(np.float32), nperseg=N_FFT, noverlap=N_FFT - HOP_LENGTH)[2])


def _invert_stft(spectrum: ComplexArray) -> FloatArray:
    return np.asarray(signal.istft(spectrum, nperseg=N_FFT, noverlap=N_FFT - HOP_LENGTH)[1])
