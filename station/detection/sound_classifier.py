"""The sound classifier: a network that labels each time-frequency cell as bird, speech or another sound."""

import threading
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path

import numpy as np

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.core.errors import InputError
from station.detection.sound_features import (
    FRAME_SAMPLES,
    OUTPUT_STRIDE,
    SOUND_FEATURE_VERSION,
    compute_sound_features,
)
from station.dsp.scaling import compute_logistic
from station.inference.interpreter import TfliteModel
from station.inference.model_card import SHIPPED_MODEL_DIRECTORY, read_flatbuffer, read_model_card

DEFAULT_DETECTOR_PATH = SHIPPED_MODEL_DIRECTORY / "detector.tflite"
STEP_SAMPLES = OUTPUT_STRIDE * FRAME_SAMPLES  # the duration of a cell
STEP_S = STEP_SAMPLES / SAMPLE_RATE_HZ
MAX_INPUT_FRAMES = 512  # 6 s; longer input is split, which bounds the memory
CONTEXT_FRAMES = 64  # on either side of a split
NORM_EPSILON = 1e-6


class SoundClass(StrEnum):
    """The classes in the order of the network's outputs. `station analyze --rejected` prints the values."""

    BIRD = "bird"
    SPEECH = "speech"
    OTHER = "other"


@dataclass(frozen=True, kw_only=True)
class SoundMap:
    """The network's output. A cell covers 23 ms and 1 of 32 bands."""

    probabilities: FloatArray  # (steps, bands, classes): that the class is audible there, independently
    embeddings: FloatArray  # (steps, bands, dimensions): unit vectors, similar for the cells of one bird

    @property
    def bird_probabilities(self) -> FloatArray:
        """Shape (steps, bands)."""
        return self.probabilities[..., 0]

    @property
    def speech_probabilities(self) -> FloatArray:
        """Shape (steps, bands)."""
        return self.probabilities[..., 1]

    @property
    def non_bird_probabilities(self) -> FloatArray:
        """The probability of the likelier class other than a bird, shape (steps, bands)."""
        return np.maximum(self.speech_probabilities, self.probabilities[..., 2])


class SoundClassifier:
    """The shipped model, or one from `station-tools train detector`."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or DEFAULT_DETECTOR_PATH
        feature_version = read_model_card(self.path, "detector").get("features")
        if feature_version != SOUND_FEATURE_VERSION:
            raise InputError(
                f"{self.path}: feature version {feature_version} is from a newer Chingolo; upgrade Chingolo"
            )
        self._model = TfliteModel(self.path, read_flatbuffer(self.path))
        self._lock = threading.Lock()  # an interpreter runs one input at a time

    def classify_cells(self, snr: FloatArray, noise_floor: FloatArray, n_fft: int) -> SoundMap:
        """Return the map of one channel. The arguments are those of `compute_sound_features`."""
        features = compute_sound_features(snr, noise_floor, n_fft)
        with self._lock:
            outputs = self._run_model(features)
        return SoundMap(
            probabilities=compute_logistic(outputs[..., : len(SoundClass)]),
            embeddings=normalize_embeddings(outputs[..., len(SoundClass) :]),
        )

    def _run_model(self, features: FloatArray) -> FloatArray:
        if len(features) <= MAX_INPUT_FRAMES:
            return np.asarray(self._model(features[None])[0])
        parts = []
        part_frames = MAX_INPUT_FRAMES - 2 * CONTEXT_FRAMES
        for start in range(0, len(features), part_frames):
            context_start = max(0, start - CONTEXT_FRAMES)
            outputs = self._model(features[None, context_start : start + part_frames + CONTEXT_FRAMES])[0]
            parts.append(outputs[(start - context_start) // OUTPUT_STRIDE :][: part_frames // OUTPUT_STRIDE])
        return np.concatenate(parts)


def normalize_embeddings(embeddings: FloatArray) -> FloatArray:
    """Scale the vectors along the last axis to unit length. A zero vector stays zero."""
    return np.asarray(embeddings / np.sqrt(np.vecdot(embeddings, embeddings) + NORM_EPSILON)[..., None])


@cache
def get_shipped_classifier() -> SoundClassifier:
    """Return the process's one instance of the shipped model, since each takes over 10 MB."""
    return SoundClassifier()
