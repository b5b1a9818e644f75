"""Other methods of identification from one example."""

from collections.abc import Callable
from dataclasses import dataclass

import librosa
import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.common.songs import BAND_HZ
from benchmarks.peers.birdnet import MODEL_PATH
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.identification.birdnet import BirdNet


@dataclass(frozen=True, kw_only=True)
class PeerIdentifier:
    """A method, as its features and its classifier."""

    compute_features: Callable[[FloatArray], FloatArray]
    # From the features of one example per class, and of the queries, to each query's class index.
    classify_queries: Callable[[list[FloatArray], list[FloatArray]], list[int]]


def load_identifiers() -> dict[str, PeerIdentifier]:
    """Return each method by name."""
    birdnet = BirdNet(MODEL_PATH)
    return {
        "BirdNET's embedding": PeerIdentifier(
            compute_features=lambda waveform: birdnet.analyze_waveform(waveform)[0],
            classify_queries=_classify_by_dot_product,
        ),
        "MFCC, nearest neighbour": PeerIdentifier(
            compute_features=_compute_mfcc, classify_queries=_classify_by_statistics
        ),
        "MFCC, SVM": PeerIdentifier(compute_features=_compute_mfcc, classify_queries=_classify_by_svm),
    }


def _compute_mfcc(waveform: FloatArray) -> FloatArray:
    """Return the loudest third of the frames, without coefficient 0, which is their level."""
    frames = librosa.feature.mfcc(
        y=waveform, sr=SAMPLE_RATE_HZ, n_fft=1024, hop_length=512, n_mels=40, fmin=BAND_HZ[0], fmax=BAND_HZ[1]
    ).T
    return np.asarray(frames[frames[:, 0] >= np.quantile(frames[:, 0], 2 / 3), 1:])


def _classify_by_dot_product(examples: list[FloatArray], queries: list[FloatArray]) -> list[int]:
    return list(np.inner(queries, examples).argmax(axis=1))


def _classify_by_statistics(examples: list[FloatArray], queries: list[FloatArray]) -> list[int]:
    """Nearest neighbour by the standardized Euclidean distance of the frames' means and deviations."""
    example_statistics, query_statistics = (
        np.array([np.r_[frames.mean(axis=0), frames.std(axis=0)] for frames in songs])
        for songs in (examples, queries)
    )
    differences = (query_statistics[:, None] - example_statistics) / example_statistics.std(axis=0)
    return list(np.square(differences).sum(axis=2).argmin(axis=1))


def _classify_by_svm(examples: list[FloatArray], queries: list[FloatArray]) -> list[int]:
    """An SVM that is trained on the examples' frames, with a majority vote over a song's frames."""
    labels = np.repeat(range(len(examples)), list(map(len, examples)))
    classifier = make_pipeline(StandardScaler(), SVC()).fit(np.concatenate(examples), labels)
    return [int(np.bincount(classifier.predict(frames)).argmax()) for frames in queries]
