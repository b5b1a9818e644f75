"""The classifier's network: a learned filter, then matched filtering with a sequence of segments per theme.

The segment templates are initialized from the spectral ridges of a real song. Training adjusts them
and the filter. A step is two feature frames.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from station.core.arrays import FloatArray
from station.core.progress import track_progress
from station.dsp.scaling import scale_to_energy
from station.identification.encoder import pool_ridges
from station.identification.features import BAND_COUNT, LAYER_COUNT
from station.identification.similarity import SEGMENT_STEPS
from station_tools.training.surrogates import SurrogateGenerator

HIDDEN_FILTER_COUNT = 8
WARP_TOLERANCES_STEPS = (0, 1, 4)  # shift allowed between consecutive segments; each gives a score
LOGIT_SCALE = 25.0  # inverse temperature of the softmax
INITIAL_UNKNOWN_SIMILARITY = 0.2  # bias of the unknown class
BATCH_SIZE = 32
LEARNING_RATE = 6e-4

ENERGY_EPSILON = 1e-6


def build_theme_network(keras: Any, feature_tensors: Sequence[FloatArray]) -> Any:
    """Return a Keras model from (frames, BAND_COUNT, LAYER_COUNT) to theme logits and an unknown logit.

    Args:
        feature_tensors: One song of each theme, from which its templates are initialized.
    """
    theme_count = len(feature_tensors)
    inputs = keras.Input((None, BAND_COUNT, LAYER_COUNT))
    embedding = _compute_embedding(keras, inputs)
    correlations = _correlate_segments(keras, embedding, _create_templates(feature_tensors), theme_count)
    scores = [_compute_warped_scores(keras, correlations, tolerance) for tolerance in WARP_TOLERANCES_STEPS]

    output_layer = keras.layers.Dense(theme_count + 1)
    logits = LOGIT_SCALE * output_layer(keras.ops.concatenate(scores, axis=1))
    # Initially a theme's similarity is the mean of its scores, and the unknown class has a constant one.
    kernel = np.tile(np.eye(theme_count, theme_count + 1), (len(scores), 1)) / len(scores)
    bias = np.r_[np.zeros(theme_count), INITIAL_UNKNOWN_SIMILARITY]
    output_layer.set_weights([kernel, bias])
    return keras.Model(inputs, logits)


def train_theme_network(keras: Any, model: Any, generator: SurrogateGenerator, step_count: int) -> None:
    """Minimize the cross-entropy with Adam and a cosine learning rate schedule."""
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    schedule = keras.optimizers.schedules.CosineDecay(LEARNING_RATE, step_count)
    model.compile(keras.optimizers.Adam(schedule), loss)
    for _ in track_progress(range(step_count), "Training"):
        model.train_on_batch(*generator.generate_batch(BATCH_SIZE))


def _compute_embedding(keras: Any, inputs: Any) -> Any:
    """Return the ridge layer plus a residual that is initially 0, with unit norm: (steps, BAND_COUNT, 1)."""
    layers = keras.layers
    ops = keras.ops
    hidden = layers.Conv2D(HIDDEN_FILTER_COUNT, (4, 3), strides=(2, 1), padding="same", activation="relu")(
        inputs
    )
    embedding = layers.Conv2D(1, 3, padding="same", kernel_initializer="zeros")(hidden)
    embedding += layers.AveragePooling2D((2, 1))(inputs[..., :1])
    return embedding / ops.sqrt(
        ops.sum(ops.square(embedding), axis=(1, 2, 3), keepdims=True) + ENERGY_EPSILON
    )


def _correlate_segments(keras: Any, embedding: Any, templates: FloatArray, theme_count: int) -> list[Any]:
    """Return each segment's cross-correlation with the embedding, shape (lags, 1, themes).

    All are indexed by the start of the song, which may begin before the clip or end after it.
    """
    layers = keras.layers
    segment_count = templates.shape[-1] // theme_count
    matched_filter = layers.Conv2D(templates.shape[-1], (SEGMENT_STEPS, 1), use_bias=False)
    padded = layers.ZeroPadding2D(((SEGMENT_STEPS, SEGMENT_STEPS), (0, 0)))(
        keras.ops.swapaxes(embedding, 2, 3)
    )
    correlations = matched_filter(padded)
    matched_filter.set_weights([templates])

    aligned_correlations = []
    for index in range(segment_count):
        time_padding = ((segment_count - 1 - index) * SEGMENT_STEPS, index * SEGMENT_STEPS)
        segment_correlations = correlations[..., index * theme_count : (index + 1) * theme_count]
        aligned_correlations.append(layers.ZeroPadding2D((time_padding, (0, 0)))(segment_correlations))
    return aligned_correlations


def _compute_warped_scores(keras: Any, correlations: list[Any], tolerance_steps: int) -> Any:
    """Return each theme's maximum sum of segment correlations, by dynamic programming over their lags."""
    cumulative = correlations[0]
    for segment_correlations in correlations[1:]:
        if tolerance_steps:
            pooling = keras.layers.MaxPooling2D((2 * tolerance_steps + 1, 1), strides=1, padding="same")
            cumulative = pooling(cumulative)
        cumulative = cumulative + segment_correlations
    return keras.ops.max(cumulative, axis=(1, 2))


def _create_templates(feature_tensors: Sequence[FloatArray]) -> FloatArray:
    """Return the songs' normalized ridges as a kernel (SEGMENT_STEPS, 1, BAND_COUNT, segments * themes)."""
    segment_count = math.ceil(max(map(len, feature_tensors)) / (2 * SEGMENT_STEPS))
    templates = np.zeros((len(feature_tensors), segment_count * SEGMENT_STEPS, BAND_COUNT), np.float32)
    for template, feature_tensor in zip(templates, feature_tensors, strict=True):
        template[: len(feature_tensor) // 2] = scale_to_energy(pool_ridges(feature_tensor), 1)
    segments = templates.reshape(-1, segment_count, SEGMENT_STEPS, BAND_COUNT)
    return segments.transpose(2, 3, 1, 0).reshape(SEGMENT_STEPS, 1, BAND_COUNT, -1)
