"""The two experiments of Acconciaco and Ntalampiras, on NIPS4Bplus.

The eleven species with the most clips are used, and no clip is on both sides of a split.

  identified  the fraction of test songs whose species is right
  pairs       the accuracy on equally many same-species and different-species pairs of test songs, which is
              the paper's recognition rate. A classifier calls a pair similar if it gives both one species

The paper's networks are trained on the training songs alone. Their kernel sizes are assumed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.fft import dct
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.common.annotations import NIPS4B_PART, Clip, Interval, list_clips, merge_intervals
from benchmarks.common.options import Options
from benchmarks.common.scoring import average_scores
from benchmarks.common.songs import BAND_HZ
from benchmarks.measure import print_result
from benchmarks.peers.siamese_networks import MEL_BAND_COUNT, PaperNetwork
from station.core.arrays import BoolArray, FloatArray, IntArray
from station.core.constants import SAMPLE_RATE_HZ
from station.dsp.stft import compute_power, compute_stft
from station.identification.features import SongFeatures
from station.identification.species_descriptor import compute_species_descriptor
from station.identification.species_encoder import DEFAULT_SPECIES_ENCODER_PATH, SpeciesEncoder
from station.identification.species_matcher import compute_species_similarities
from station.inference.model_card import read_weights
from station_tools.training.export import load_keras
from station_tools.training.species_encoder import FINE_TUNING, fit_species_network, generate_training_set

SPECIES_COUNT = 11
TRAINING_SHARES = (0.1, 0.3, 0.6)
FINE_TUNED_SHARE = 0.6
UNKNOWN_COUNTS = (3, 6, 9)
SPLIT_COUNT = 2
PAPER_STEP_COUNT = 150

N_FFT = 1024
HOP_LENGTH = 662  # 15 ms, as for the paper's first data set
MFCC_COUNT = 13


def read_songs(clips: list[Clip]) -> tuple[list[FloatArray], IntArray, IntArray]:
    """Return the waveform, species index and clip index of each song of the commonest species."""
    notes: dict[tuple[str, int], list[Interval]] = defaultdict(list)
    for clip_index, clip in enumerate(clips):
        for label, intervals in clip.group_bird_intervals().items():
            notes[label.split("_")[0], clip_index] += intervals
    names = [name for name, _ in Counter(name for name, _ in notes).most_common(SPECIES_COUNT)]
    songs = [
        (waveform, names.index(name), clip_index)
        for (name, clip_index), intervals in notes.items()
        if name in names
        for waveform in clips[clip_index].read_excerpts(merge_intervals(intervals))
    ]
    waveforms, labels, clip_indices = zip(*songs, strict=True)
    return list(waveforms), np.array(labels), np.array(clip_indices)


def split_by_clip(labels: IntArray, clips: IntArray, share: float, rng: np.random.Generator) -> BoolArray:
    """Return which songs are for training: about `share` of each species' clips, and at least one."""
    is_training_by_clip: dict[int, bool] = {}
    for label in rng.permutation(SPECIES_COUNT):
        species_clips = rng.permutation(np.unique(clips[labels == label]))
        missing_count = max(1, round(share * len(species_clips)))
        missing_count -= sum(is_training_by_clip.get(clip, False) for clip in species_clips)
        for index, clip in enumerate([clip for clip in species_clips if clip not in is_training_by_clip]):
            is_training_by_clip[clip] = index < missing_count
    return np.array([is_training_by_clip[clip] for clip in clips])


def compute_log_mel(waveform: FloatArray) -> FloatArray:
    """Return the log-Mel spectrogram, shape (frames, MEL_BAND_COUNT)."""
    mels = np.log1p(np.fft.rfftfreq(N_FFT, 1 / SAMPLE_RATE_HZ) / 700)
    centres, spacing = np.linspace(0, mels[-1], MEL_BAND_COUNT + 2, retstep=True)
    filters = np.maximum(0, 1 - np.abs(mels[:, None] - centres[1:-1]) / spacing)
    return np.asarray(np.log(compute_power(compute_stft(waveform, N_FFT, HOP_LENGTH)) @ filters + 1e-10))


def compute_mfcc_statistics(log_mel: FloatArray) -> FloatArray:
    """Return the mean and the standard deviation of each MFCC."""
    mfccs = dct(log_mel, norm="ortho")[:, :MFCC_COUNT]
    return np.asarray(np.r_[mfccs.mean(axis=0), mfccs.std(axis=0)])


def score_pairs(is_similar: BoolArray, labels: IntArray, clips: IntArray) -> float:
    """Return the balanced accuracy of a matrix of decisions, over the pairs from different clips."""
    is_same = labels[:, None] == labels
    is_counted = clips[:, None] != clips
    return float((is_similar[is_same & is_counted].mean() + 1 - is_similar[~is_same & is_counted].mean()) / 2)


def select_pair_threshold(similarities: FloatArray, labels: IntArray, clips: IntArray) -> float:
    """Return the threshold with the best balanced accuracy; the mean if no species has two clips."""
    if not ((labels[:, None] == labels) & (clips[:, None] != clips)).any():
        return float(similarities.mean())
    thresholds = np.quantile(similarities, np.linspace(0.3, 0.98, 35))
    return float(max(thresholds, key=lambda threshold: score_pairs(similarities > threshold, labels, clips)))


class Experiment:
    """The songs in each method's representation."""

    def __init__(self, clips: list[Clip]) -> None:
        self.waveforms, self.labels, self.clips = read_songs(clips)
        self.log_mels = list(map(compute_log_mel, self.waveforms))
        self.mfccs = np.array(list(map(compute_mfcc_statistics, self.log_mels)))
        features = [SongFeatures.from_audio(waveform, BAND_HZ) for waveform in self.waveforms]
        self.descriptors = np.array(list(map(compute_species_descriptor, features)))
        self.embeddings = np.array(list(map(SpeciesEncoder().compute_embedding, features)))

    def generate_fine_tuning_set(self, is_training: BoolArray) -> Any:
        """Return what `station-tools train encoder --species` generates from the training songs."""
        songs = defaultdict(list)
        for index in np.flatnonzero(is_training):
            songs[str(self.labels[index])].append(self.waveforms[index])
        return generate_training_set(songs, BAND_HZ, FINE_TUNING, 1)

    def score_methods(
        self,
        keras: Any,
        networks: list[PaperNetwork],
        is_training: BoolArray,
        is_test: BoolArray,
        fine_tuning_set: Any,
    ) -> Iterator[tuple[str, dict[str, float]]]:
        """Yield each method's name and scores. Species that are not in training have no `identified`."""
        training_labels = self.labels[is_training]
        test_labels = self.labels[is_test]
        is_closed = np.isin(test_labels, training_labels).any()

        def score_predictions(predictions: IntArray, is_similar: BoolArray) -> dict[str, float]:
            scores = {"pairs": score_pairs(is_similar, test_labels, self.clips[is_test])}
            return scores | ({"identified": np.mean(predictions == test_labels)} if is_closed else {})

        for name, classifier in {"k-NN": KNeighborsClassifier(1), "SVM": SVC(C=10)}.items():
            pipeline = make_pipeline(StandardScaler(), classifier).fit(
                self.mfccs[is_training], training_labels
            )
            predictions = pipeline.predict(self.mfccs[is_test])
            yield name, score_predictions(predictions, predictions[:, None] == predictions)

        for network in networks:
            logits = network.fit_and_compare(self.log_mels, self.labels, is_training)[is_test]
            predictions = training_labels[logits[:, is_training].argmax(axis=1)]
            yield (
                f"the paper's, {network.depth} layers",
                score_predictions(predictions, logits[:, is_test] > 0),
            )

        encoders = {"shipped": self.embeddings}
        if fine_tuning_set:
            weights = read_weights(DEFAULT_SPECIES_ENCODER_PATH)
            descriptors, classes = fine_tuning_set
            model, _ = fit_species_network(keras, descriptors, classes, FINE_TUNING, 1, weights)
            encoders["fine-tuned"] = model(self.descriptors).numpy()
        species = np.unique(training_labels)
        for name, embeddings in encoders.items():
            examples = [embeddings[is_training & (self.labels == label)] for label in species]
            indices = compute_species_similarities(examples, embeddings[is_test]).argmax(axis=1)
            training_similarities = embeddings[is_training] @ embeddings[is_training].T
            threshold = select_pair_threshold(training_similarities, training_labels, self.clips[is_training])
            yield (
                name,
                score_predictions(species[indices], embeddings[is_test] @ embeddings[is_test].T > threshold),
            )


def run_benchmark(options: Options) -> None:
    """Print each method's mean scores by training share, and then by the number of unknown species."""
    experiment = Experiment(list_clips(options, NIPS4B_PART))
    split_count = options.select_size(SPLIT_COUNT, 1)
    rng = np.random.default_rng(1)
    labels = experiment.labels
    clips = experiment.clips
    print_result("data", songs=len(labels), clips=len(set(clips)))
    conditions: dict[tuple[str, float], list[tuple[BoolArray, BoolArray, Any]]] = defaultdict(list)
    for share in TRAINING_SHARES[::-1]:
        for _ in range(split_count):
            is_training = split_by_clip(labels, clips, share, rng)
            is_fine_tuned = share == FINE_TUNED_SHARE and not options.is_quick
            training_set = experiment.generate_fine_tuning_set(is_training) if is_fine_tuned else None
            conditions["training_share", share].append((is_training, ~is_training, training_set))
    for unknown_count in UNKNOWN_COUNTS:
        for _ in range(split_count):
            is_unknown = np.isin(labels, rng.permutation(SPECIES_COUNT)[:unknown_count])
            is_test = is_unknown & ~np.isin(clips, clips[~is_unknown])
            conditions["unknown_species", unknown_count].append((~is_unknown, is_test, None))

    keras = load_keras(1)  # only now, because generating a training set forks
    step_count = options.select_size(PAPER_STEP_COUNT, 2)
    networks = [PaperNetwork(keras, depth, step_count) for depth in (3, 4) if options.includes_peers]
    for (key, value), splits in conditions.items():
        results = defaultdict(list)
        for split in splits:
            for name, scores in experiment.score_methods(keras, networks, *split):
                results[name].append(scores)
        for name, split_scores in results.items():
            print_result(name, **{key: value}, **average_scores(split_scores))
