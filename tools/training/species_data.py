"""The species encoder's training set: groups of songs of one species, each in a different recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from station.core.arrays import FloatArray, IntArray
from station.core.constants import SAMPLE_RATE_HZ
from station.dsp.filters import compute_moving_average
from station.identification.features import FEATURE_HOP_LENGTH, BandHz, compute_feature_stft
from station.identification.species_descriptor import compute_species_descriptor
from station_tools.synthesis.interference import generate_interference
from station_tools.synthesis.signals import change_speed
from station_tools.synthesis.species import generate_species, synthesize_species_song
from station_tools.training.augmentation import AugmentationParameters, add_reverberation, simulate_features
from station_tools.training.dataset import LabelledSongs
from station_tools.training.parallel import generate_in_parallel

FRAME_COUNT = 384  # 2.2 s
MAX_SONG_S = FRAME_COUNT * FEATURE_HOP_LENGTH / SAMPLE_RATE_HZ
GROUP_SIZE = 3  # songs of a species
GROUPS_PER_TASK = 16  # whose songs are each other's interferers
BIRDS_PER_NON_BIRD = 6  # among the interferers
SYNTHETIC_CLASS = -1  # until each synthetic species is given a class of its own
MARGIN_FRAMES = (4, 70)  # before and after a synthetic song
MIN_EXCERPT_S = 0.8
ACTIVITY_BLOCK_SAMPLES = 2048

# A real species at another speed or tempo is another class.
SPEED_FACTORS = (1.0, 0.64, 0.8, 1.25, 1.56)
TEMPO_FACTORS = (1.0, 0.6, 1.6)
SPEED_DEVIATION = 0.04  # between the songs of a class
TEMPO_DEVIATION = 0.1

AUGMENTATION = AugmentationParameters(
    interferer_counts=(0, 0, 1, 1, 2, 3), interferer_log10_power=(-3.3, -0.4), snr_db=(13, 55)
)


@dataclass(frozen=True, kw_only=True)
class Recording:
    """A real recording, with the probability that an excerpt is centred on each block of it."""

    waveform: FloatArray
    block_probabilities: FloatArray

    @classmethod
    def from_audio(cls, waveform: FloatArray) -> Self:
        """Weight the blocks by their pre-emphasized amplitude above the median."""
        padded = np.pad(waveform, (0, -len(waveform) % ACTIVITY_BLOCK_SAMPLES))
        powers = np.diff(padded.reshape(-1, ACTIVITY_BLOCK_SAMPLES)).var(axis=1, dtype=float)
        amplitudes = np.sqrt(compute_moving_average(powers, 3, axis=0))
        weights = np.maximum(amplitudes - np.median(amplitudes), 0) ** 1.5 + 1e-20
        return cls(waveform=waveform, block_probabilities=weights / weights.sum())

    def draw_excerpt(self, duration_s: float, rng: np.random.Generator) -> FloatArray:
        """Return up to `duration_s` around a loud block."""
        sample_count = int(duration_s * SAMPLE_RATE_HZ)
        block_index = rng.choice(len(self.block_probabilities), p=self.block_probabilities)
        start = int(block_index * ACTIVITY_BLOCK_SAMPLES - rng.uniform(0.2, 0.7) * sample_count)
        start = max(0, min(start, len(self.waveform) - sample_count))
        return self.waveform[start : start + sample_count]


@dataclass(frozen=True, kw_only=True)
class Sources:
    """What the groups are drawn from."""

    recordings: Sequence[Sequence[Recording]]  # by real species
    real_fraction: float  # of the groups
    unaltered_fraction: float  # of the real groups, which keep their speed and tempo
    band_hz: BandHz

    @classmethod
    def from_songs(
        cls, songs: LabelledSongs, band_hz: BandHz, *, real_fraction: float, unaltered_fraction: float
    ) -> Self:
        """Return the sources for real `songs`, of which there may be none."""
        return cls(
            recordings=[list(map(Recording.from_audio, waveforms)) for waveforms in songs.values()],
            real_fraction=real_fraction if songs else 0,
            unaltered_fraction=unaltered_fraction,
            band_hz=band_hz,
        )


def generate_species_groups(sources: Sources, group_count: int, seed: int) -> tuple[FloatArray, IntArray]:
    """Return at least `group_count` groups. Call it before Keras is imported, because it may fork.

    Returns:
        The descriptors, as float16 with shape (groups, GROUP_SIZE, features), and each group's class.
    """
    task_count = -(-group_count // GROUPS_PER_TASK)
    results = generate_in_parallel(
        partial(generate_task_groups, sources), task_count, [seed], "Synthesizing", chunk_size=1
    )
    descriptors, classes = map(np.concatenate, zip(*results, strict=True))
    return descriptors, np.where(classes == SYNTHETIC_CLASS, -1 - np.arange(len(classes)), classes)


def generate_task_groups(sources: Sources, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
    """Return the descriptors and the classes of GROUPS_PER_TASK groups."""
    real_count = rng.binomial(GROUPS_PER_TASK, sources.real_fraction)
    groups = [_draw_real_group(sources, rng) for _ in range(real_count)]
    groups += [
        (SYNTHETIC_CLASS, _synthesize_group(sources.band_hz, rng))
        for _ in range(GROUPS_PER_TASK - real_count)
    ]
    non_bird = _normalize_peak(np.abs(compute_feature_stft(generate_interference(rng), sources.band_hz)))
    descriptors = []
    for _, songs in groups:
        interferers = [song for _, other_songs in groups if other_songs is not songs for song in other_songs]
        interferers += [non_bird] * (len(interferers) // BIRDS_PER_NON_BIRD)
        for song in songs:
            features = simulate_features(song, interferers, sources.band_hz, rng, parameters=AUGMENTATION)
            descriptors.append(compute_species_descriptor(features))
    classes = np.array([class_id for class_id, _ in groups])
    return np.array(descriptors, np.float16).reshape(GROUPS_PER_TASK, GROUP_SIZE, -1), classes


def _synthesize_group(band_hz: BandHz, rng: np.random.Generator) -> list[FloatArray]:
    species = generate_species(rng)
    songs = []
    for _ in range(GROUP_SIZE):
        magnitudes = np.abs(compute_feature_stft(synthesize_species_song(species, MAX_SONG_S, rng), band_hz))
        padded = np.pad(magnitudes, (rng.integers(*MARGIN_FRAMES, size=2).tolist(), (0, 0)))[:FRAME_COUNT]
        songs.append(_normalize_peak(add_reverberation(padded, rng)))
    return songs


def _draw_real_group(sources: Sources, rng: np.random.Generator) -> tuple[int, list[FloatArray]]:
    """Return a class id and the STFT magnitudes of its songs."""
    class_shape = (len(sources.recordings), len(SPEED_FACTORS), len(TEMPO_FACTORS))
    species_index, speed_index, tempo_index = rng.integers(class_shape).tolist()
    if rng.random() < sources.unaltered_fraction:
        speed_index = 0
        tempo_index = 0
    recordings = sources.recordings[species_index]
    songs = []
    for recording_index in np.resize(rng.permutation(len(recordings)), GROUP_SIZE).tolist():
        speed = SPEED_FACTORS[speed_index] * np.exp(rng.normal(0, SPEED_DEVIATION))
        tempo = TEMPO_FACTORS[tempo_index] * np.exp(rng.normal(0, TEMPO_DEVIATION))
        duration_s = min(MAX_SONG_S, rng.uniform(MIN_EXCERPT_S, 2 * MAX_SONG_S))
        excerpt = recordings[recording_index].draw_excerpt(duration_s * speed * tempo, rng)
        magnitudes = np.abs(compute_feature_stft(change_speed(excerpt, speed), sources.band_hz))
        frame_indices = np.arange(0, len(magnitudes) - 1, tempo).round().astype(int)[:FRAME_COUNT]
        magnitudes = magnitudes[frame_indices]
        songs.append(_normalize_peak(add_reverberation(magnitudes, rng)))
    return int(np.ravel_multi_index((species_index, speed_index, tempo_index), class_shape)), songs


def _normalize_peak(magnitudes: FloatArray) -> FloatArray:
    return np.asarray(magnitudes / (magnitudes.max() + 1e-20), np.float32)
