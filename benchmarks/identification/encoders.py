"""One-shot identification by each embedding.

Prints the closed-set accuracy of the nearest template. The baselines are the Siamese networks of
Acconciaco and Ntalampiras, trained here on the same synthetic themes as the shipped encoder. Their
kernel sizes are assumed, and their input is the level layer of our features instead of a log-Mel
spectrogram.
"""

import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common.options import Options
from benchmarks.common.songs import BAND_HZ, OVENBIRDS, YELLOWHAMMERS, OneShotSplit, split_one_shot
from benchmarks.measure import print_result
from benchmarks.peers.siamese_networks import LEARNING_RATE, build_paper_network
from station.config.schema import Config
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.identification.encoder import SiameseEncoder
from station.identification.features import BAND_COUNT, SongFeatures
from station.identification.identifier import SongIdentifier
from station.identification.library import Library
from station.identification.similarity import compute_similarity
from station_tools.synthesis.random_themes import generate_random_theme
from station_tools.synthesis.syrinx import synthesize_song
from station_tools.training.augmentation import augment_spectrogram
from station_tools.training.encoder import FRAME_COUNT, simulate_theme_pairs
from station_tools.training.export import load_keras

THEME_PAIR_COUNT = 600
LARGE_LIBRARY_THEME_COUNT = 1000
TIMED_QUERY_COUNT = 100
BACKGROUND_BLOCK_SAMPLES = SAMPLE_RATE_HZ // 2

# Indices into the last axis of the feature tensor, and of the embedding.
LEVEL_LAYER = slice(1, 2)
PEAK_RELATIVE_LAYER = 2
RIDGE_COLUMNS = slice(BAND_COUNT)
ENCODER_COLUMNS = slice(BAND_COUNT, None)
ALL_COLUMNS = slice(None)

PAPER_STEP_COUNT = 2000
PAPER_PAIRS_PER_BATCH = 25


def train_paper_network(
    keras: Any, depth: int, theme_pairs: FloatArray, step_count: int, rng: np.random.Generator
) -> tuple[Any, Any]:
    """Return the trained embedding network, and the head that scores the difference of two embeddings."""
    input_shape = (FRAME_COUNT, BAND_COUNT, 1)
    backbone, head = build_paper_network(keras, depth, input_shape)
    inputs = [keras.Input(input_shape) for _ in range(2)]
    model = keras.Model(inputs, head(keras.ops.abs(backbone(inputs[0]) - backbone(inputs[1]))))
    model.compile(keras.optimizers.Adam(LEARNING_RATE), keras.losses.BinaryCrossentropy(from_logits=True))

    def augment_batch(recordings: FloatArray) -> FloatArray:
        return np.stack(
            [augment_spectrogram(magnitudes, [], BAND_HZ, rng)[..., LEVEL_LAYER] for magnitudes in recordings]
        )

    themes = theme_pairs.reshape(-1, *theme_pairs.shape[2:])
    for _ in range(step_count):
        first_indices = rng.choice(len(themes), PAPER_PAIRS_PER_BATCH, replace=False)
        is_same_theme = rng.random(PAPER_PAIRS_PER_BATCH) < 0.5
        second_indices = np.where(is_same_theme, first_indices, np.roll(first_indices, 1))
        batches = [augment_batch(themes[first_indices, 0]), augment_batch(themes[second_indices, 1])]
        model.train_on_batch(batches, is_same_theme)
    return backbone, head


def compute_paper_input(waveform: FloatArray) -> FloatArray:
    """Return the level layer of the FRAME_COUNT frames with the highest summed level."""
    feature_tensor = SongFeatures.from_audio(waveform, BAND_HZ).feature_tensor
    feature_tensor = np.pad(feature_tensor, ((0, FRAME_COUNT), (0, 0), (0, 0)))
    frame_levels = feature_tensor[..., PEAK_RELATIVE_LAYER].sum(axis=1)
    start = np.convolve(frame_levels, np.ones(FRAME_COUNT), "valid").argmax()
    return feature_tensor[start : start + FRAME_COUNT, :, LEVEL_LAYER]


def extract_background(waveform: FloatArray) -> FloatArray:
    """Return the half second with the lowest pre-emphasized level."""
    block_count = len(waveform) // BACKGROUND_BLOCK_SAMPLES
    blocks = waveform[: block_count * BACKGROUND_BLOCK_SAMPLES].reshape(-1, BACKGROUND_BLOCK_SAMPLES)
    return np.asarray(blocks[np.diff(blocks).std(axis=1).argmin()])


def mask_background(waveform: FloatArray, other_waveform: FloatArray) -> FloatArray:
    """Add the background of another recording, 6 dB above the song's own background."""
    masker = extract_background(other_waveform)
    gain = 2 * np.diff(extract_background(waveform)).std() / (np.diff(masker).std() + 1e-12)
    return np.asarray(waveform + gain * np.resize(np.r_[masker, masker[::-1]], len(waveform)))


def compute_similarity_matrices(
    baselines: Mapping[int, tuple[Any, Any]], split: OneShotSplit
) -> Iterator[tuple[str, list[list[float]]]]:
    """Yield each method's name and its similarities, shape (queries, templates)."""
    encoder = SiameseEncoder()
    templates = split.examples
    queries = split.queries

    def compute_embeddings(waveforms: list[FloatArray], columns: slice) -> list[FloatArray]:
        return [
            encoder.compute_embedding(SongFeatures.from_audio(waveform, BAND_HZ))[:, columns]
            for waveform in waveforms
        ]

    def compare_with_templates(waveforms: list[FloatArray], columns: slice) -> list[list[float]]:
        template_embeddings = compute_embeddings(templates, columns)
        return [
            [compute_similarity(embedding, template) for template in template_embeddings]
            for embedding in compute_embeddings(waveforms, columns)
        ]

    yield "ridges", compare_with_templates(queries, RIDGE_COLUMNS)
    yield "encoder", compare_with_templates(queries, ENCODER_COLUMNS)
    yield "both (shipped)", compare_with_templates(queries, ALL_COLUMNS)
    masked_queries = [
        mask_background(query, templates[label - 1])
        for query, label in zip(queries, split.labels, strict=True)
    ]
    yield "both, backgrounds swapped", compare_with_templates(masked_queries, ALL_COLUMNS)

    query_inputs = np.stack([compute_paper_input(waveform) for waveform in queries])
    template_inputs = np.stack([compute_paper_input(waveform) for waveform in templates])
    for depth, (backbone, head) in baselines.items():
        query_embeddings = backbone.predict(query_inputs, verbose=0)
        template_embeddings = backbone.predict(template_inputs, verbose=0)
        differences = np.abs(query_embeddings[:, None] - template_embeddings)
        yield f"the paper's, {depth} layers", head(differences).numpy()[..., 0]


def measure_identification_time_ms(queries: list[FloatArray], theme_count: int) -> float:
    """Return the mean CPU time to identify a song in a library of `theme_count` themes."""
    rng = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as directory, Library(Path(directory), create=True) as library:
        examples = (
            (str(number), synthesize_song(generate_random_theme(rng, 2))) for number in range(theme_count)
        )
        library.enroll_examples("theme", examples)
        identifier = SongIdentifier(Config(), library)
        identifier.save_embeddings()
        start_cpu_s = time.process_time()
        for query in queries:
            identifier.identify_song(query)
        return 1000 * (time.process_time() - start_cpu_s) / len(queries)


def run_benchmark(options: Options) -> None:
    """Print the accuracy of each method on each data set, and the time of one identification."""
    class_count = options.select_size(None, 4)
    splits = {songs.name: split_one_shot(songs, options, class_count) for songs in (OVENBIRDS, YELLOWHAMMERS)}
    baselines = {}
    if options.includes_peers:
        keras = load_keras(1)
        rng = np.random.default_rng(1)
        theme_pairs = simulate_theme_pairs(options.select_size(THEME_PAIR_COUNT, PAPER_PAIRS_PER_BATCH), rng)
        step_count = options.select_size(PAPER_STEP_COUNT, 2)
        baselines = {
            depth: train_paper_network(keras, depth, theme_pairs, step_count, rng) for depth in (3, 4)
        }
    for name, split in splits.items():
        for method, similarities in compute_similarity_matrices(baselines, split):
            print_result(method, songs=name, closed=np.mean(np.argmax(similarities, axis=1) == split.labels))
    theme_count = options.select_size(LARGE_LIBRARY_THEME_COUNT, 10)
    time_ms = measure_identification_time_ms(
        splits[YELLOWHAMMERS.name].queries[:TIMED_QUERY_COUNT], theme_count
    )
    print_result("one song against a large library", themes=theme_count, song_ms=time_ms)
