"""The species encoder's network and its loss.

The first layer is a linear discriminant projection of the descriptor, which has a closed form. The head
after it is trained by gradient descent.
"""

from typing import Any

import numpy as np
import scipy.linalg

from station.core.arrays import FloatArray

PROJECTION_SIZE = 192
SHRINKAGE = 0.2  # added to the within-species covariance, relative to its mean variance
COVARIANCE_BATCH_GROUPS = 1000

HIDDEN_SIZE = 512
LEARNED_SIZE = 96
INPUT_NOISE = 0.2  # standard deviation, on the discriminants
DROPOUT_RATE = 0.2
SKIP_GAIN = 0.3

COHORT_SIZE = 1500
COHORT_NEIGHBOUR_COUNT = 8
TYPICAL_DENSITY = 0.43  # the mean cosine with those neighbours at which the embedding has unit norm
MIN_DENSITY = 0.3  # noise is far from every song, and must not gain by it
HUBNESS_SLOPE = 0.85

TEMPERATURE = 0.05
MASKED_LOGIT = -1e4


def fit_projection(descriptors: FloatArray, group_weights: FloatArray) -> list[FloatArray]:
    """Return the kernel and bias of Fisher's discriminants, the best first.

    Each has about unit variance within a species, times the fraction of its variance that is between species.

    Args:
        descriptors: Shape (groups of one species, songs, features).
        group_weights: Shape (groups,).
    """
    group_count, group_size, feature_count = descriptors.shape
    mean = descriptors.mean(axis=(0, 1), dtype=float).astype(np.float32)
    gains = np.sqrt(group_weights / group_weights.sum(), dtype=np.float32)[:, None, None]
    within = np.zeros((feature_count, feature_count), np.float32)
    of_means = np.zeros_like(within)
    for start in range(0, group_count, COVARIANCE_BATCH_GROUPS):
        batch = slice(start, start + COVARIANCE_BATCH_GROUPS)
        centred = (descriptors[batch] - mean) * gains[batch]
        group_means = centred.mean(axis=1)
        residuals = (centred - group_means[:, None]).reshape(-1, feature_count)
        within += residuals.T @ residuals / (group_size - 1)
        of_means += group_means.T @ group_means
    within[np.diag_indices(feature_count)] += SHRINKAGE * within.trace() / feature_count
    largest = (feature_count - PROJECTION_SIZE, feature_count - 1)
    variances, directions = scipy.linalg.eigh(of_means, within, subset_by_index=largest)
    between_variances = np.maximum(variances - 1 / group_size, 0)
    kernel = (directions * np.sqrt(between_variances / (between_variances + 1)))[:, ::-1]
    return [kernel, -mean @ kernel]


def build_head(keras: Any) -> Any:
    """Return the trainable model, from the discriminants to a unit vector of LEARNED_SIZE."""
    layers = keras.layers
    discriminants = keras.Input((PROJECTION_SIZE,))
    noisy = layers.GaussianNoise(INPUT_NOISE)(discriminants)
    hidden = layers.Dropout(DROPOUT_RATE)(layers.Dense(HIDDEN_SIZE, activation="relu")(noisy))
    skip = layers.Dense(
        LEARNED_SIZE, use_bias=False, kernel_initializer=keras.initializers.Identity(SKIP_GAIN)
    )
    return keras.Model(
        discriminants, layers.UnitNormalization()(layers.Dense(LEARNED_SIZE)(hidden) + skip(noisy))
    )


def select_cohort(discriminants: FloatArray) -> FloatArray:
    """Return unit vectors of COHORT_SIZE training songs, shape (PROJECTION_SIZE, COHORT_SIZE)."""
    songs = np.resize(discriminants[:, 0], (COHORT_SIZE, PROJECTION_SIZE))
    return np.asarray((songs / np.linalg.norm(songs, axis=1, keepdims=True)).T)


def build_encoder(keras: Any, projection: list[FloatArray], cohort: FloatArray, head: Any) -> Any:
    """Return the whole model, from a descriptor to an embedding.

    A song with close neighbours in the cohort resembles many species (hubness), so its embedding is shorter.
    """
    layers = keras.layers
    ops = keras.ops
    descriptor = keras.Input((len(projection[0]),))
    projection_layer = layers.Dense(PROJECTION_SIZE)
    cohort_layer = layers.Dense(COHORT_SIZE, use_bias=False)
    discriminants = projection_layer(descriptor)
    linear = layers.UnitNormalization()(discriminants)
    density = ops.mean(ops.top_k(cohort_layer(linear), COHORT_NEIGHBOUR_COUNT)[0], axis=1, keepdims=True)
    projection_layer.set_weights(projection)
    cohort_layer.set_weights([cohort])
    norm = ops.exp(HUBNESS_SLOPE * (TYPICAL_DENSITY - ops.maximum(density, MIN_DENSITY)))
    return keras.Model(descriptor, layers.Concatenate()([head(discriminants), linear]) * (norm * 0.5**0.5))


def create_contrastive_loss(keras: Any) -> Any:
    """Return the supervised contrastive loss (Khosla and others, 2020), over all pairs of a batch."""
    ops = keras.ops

    def compute_loss(classes: Any, embeddings: Any) -> Any:
        classes = ops.reshape(classes, (-1, 1))
        is_self = ops.eye(ops.shape(embeddings)[0])
        is_positive = ops.cast(classes == ops.transpose(classes), "float32") - is_self
        logits = embeddings @ ops.transpose(embeddings) / TEMPERATURE + MASKED_LOGIT * is_self
        return -ops.sum(is_positive * ops.log_softmax(logits), axis=1) / ops.sum(is_positive, axis=1)

    return compute_loss
