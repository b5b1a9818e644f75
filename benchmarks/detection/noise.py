"""False events in real noise without birds, 15 dB above the background, beside BirdNET on one channel."""

from pathlib import Path

import numpy as np
from scipy import signal

import station
from benchmarks.common.options import Options
from benchmarks.measure import print_result
from benchmarks.peers.birdnet import BirdNetDetector
from benchmarks.rendering.signals import (
    NOISE_LEVEL,
    SQUARE_CONFIG,
    SQUARE_M,
    SQUARE_SPEED_OF_SOUND_M_S,
    convert_db_to_gain,
    generate_background,
    measure_level,
    read_waveform,
)
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ

DIFFUSE_KINDS = ("rain", "fire-crackling")  # which differ at each microphone
POINT_KINDS = ("helicopter", "chainsaw", "dog-bark")  # which come from one position, like a bird
SNR_DB = 15
MAX_CREST_FACTOR = 50


def read_noise(path: Path) -> FloatArray:
    """Return a clip at SNR_DB, with faded ends."""
    waveform = read_waveform(path)
    level = max(measure_level(waveform), np.abs(waveform).max() / MAX_CREST_FACTOR)
    gain = NOISE_LEVEL * convert_db_to_gain(SNR_DB) / level
    return np.asarray(gain * waveform * signal.windows.tukey(len(waveform), 0.2))


def delay_channels(waveform: FloatArray, delays_samples: FloatArray) -> FloatArray:
    """Return a channel per circular delay."""
    return np.stack([np.roll(waveform, int(delay)) for delay in delays_samples], axis=1)


def render_noise(kind: str, paths: list[Path], rng: np.random.Generator) -> FloatArray:
    """Return the clips one after another, on the 14 m square."""
    waveforms = list(map(read_noise, paths))
    if kind in DIFFUSE_KINDS:
        waveform = np.concatenate(waveforms)
        audio = delay_channels(waveform, np.linspace(0, len(waveform), len(SQUARE_M), endpoint=False))
    else:
        positions_m = rng.uniform((-14, -14, 0.5), (14, 14, 4), (len(paths), 3))
        delays_s = np.linalg.norm(positions_m[:, None] - SQUARE_M, axis=2) / SQUARE_SPEED_OF_SOUND_M_S
        audio = np.concatenate(list(map(delay_channels, waveforms, delays_s * SAMPLE_RATE_HZ)))
    return audio + generate_background(len(audio), rng)


def run_benchmark(options: Options) -> None:
    """Print each method's number of false events in each kind of noise."""
    rng = np.random.default_rng(1)
    paths_by_kind = {
        kind: options.list_data(f"noise/{kind}", "*.ogg") for kind in DIFFUSE_KINDS + POINT_KINDS
    }
    birdnet = BirdNetDetector() if options.includes_peers else None
    for kind, paths in paths_by_kind.items():
        audio = render_noise(kind, paths[: options.select_size(None, 2)], rng)
        counts = {"Chingolo": len(list(station.analyze_audio(audio, SAMPLE_RATE_HZ, SQUARE_CONFIG)))}
        if birdnet:
            counts["BirdNET"] = len(birdnet.detect_birds(audio[:, 0].copy()))
        for method, count in counts.items():
            print_result(method, noise=kind, audio_s=len(audio) / SAMPLE_RATE_HZ, false_events=count)
