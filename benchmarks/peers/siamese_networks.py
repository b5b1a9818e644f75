"""The Siamese networks of Acconciaco and Ntalampiras, with three or four convolutions."""

from typing import Any

import numpy as np

from station.core.arrays import BoolArray, FloatArray, IntArray

CONVOLUTIONS = ((8, 7), (16, 5), (16, 3), (32, 3))  # filter count and kernel size, which the paper omits
LEARNING_RATE = 1e-3  # at the paper's 6e-5, it barely learns in this many steps
FRAME_COUNT = 48  # 0.7 s of a log-Mel spectrogram
MEL_BAND_COUNT = 64  # half as many as in the paper, for speed
INITIAL_BIAS = 2.0  # from 0, a short training maps all songs to one embedding
SPECIES_PER_BATCH = 6
SONGS_PER_SPECIES = 3


def build_paper_network(
    keras: Any, depth: int, input_shape: tuple[int, ...], initial_bias: float = 0
) -> tuple[Any, Any]:
    """Return the embedding network, and the head that gives a logit for the difference of two embeddings."""
    layers = keras.layers
    backbone = keras.Sequential([keras.Input(input_shape)])
    for number, (filter_count, kernel_size) in enumerate(CONVOLUTIONS[:depth], 1):
        backbone.add(layers.Conv2D(filter_count, kernel_size, activation="relu"))
        backbone.add(layers.MaxPooling2D() if number < depth else layers.Flatten())
    backbone.add(layers.Dense(128, "sigmoid"))
    constant = keras.initializers.Constant
    return backbone, layers.Dense(
        1, kernel_initializer=constant(-0.1), bias_initializer=constant(initial_bias)
    )


class PaperNetwork:
    """A network that is compiled once, and trained from the same initial weights for each split.

    Every pair of a batch counts in the binary cross-entropy, similar and dissimilar ones equally in total.
    """

    def __init__(self, keras: Any, depth: int, step_count: int) -> None:
        ops = keras.ops
        self.depth = depth
        self._step_count = step_count
        self._backbone, self._head = build_paper_network(
            keras, depth, (FRAME_COUNT, MEL_BAND_COUNT, 1), INITIAL_BIAS
        )
        inputs = keras.Input((FRAME_COUNT, MEL_BAND_COUNT, 1))
        embeddings = self._backbone(inputs)
        differences = ops.abs(ops.expand_dims(embeddings, 1) - ops.expand_dims(embeddings, 0))
        self._model = keras.Model(inputs, ops.squeeze(self._head(differences), -1))

        def compute_loss(targets: Any, logits: Any) -> Any:
            losses = ops.binary_crossentropy(ops.maximum(targets, 0), logits, from_logits=True)
            masks = [ops.cast(targets == target, "float32") for target in (0, 1)]
            return sum(ops.sum(losses * mask) / ops.sum(mask) for mask in masks)

        self._model.compile(keras.optimizers.Adam(LEARNING_RATE), compute_loss)
        self._model.optimizer.build(self._model.trainable_variables)
        variables = [*self._model.weights, *self._model.optimizer.variables]
        self._initial_state = [(variable, variable.numpy()) for variable in variables]

    def fit_and_compare(
        self, log_mels: list[FloatArray], labels: IntArray, is_training: BoolArray
    ) -> FloatArray:
        """Train, and return the logit of every pair of songs, shape (songs, songs)."""
        for variable, value in self._initial_state:
            variable.assign(value)
        inputs = np.stack(list(map(_crop_to_loudest_window, log_mels)))[..., None]
        indices_by_species = [
            np.flatnonzero(is_training & (labels == label)) for label in set(labels[is_training])
        ]
        rng = np.random.default_rng(1)
        for _ in range(self._step_count):
            species = np.resize(rng.permutation(len(indices_by_species)), SPECIES_PER_BATCH)
            indices = np.concatenate(
                [rng.choice(indices_by_species[index], SONGS_PER_SPECIES) for index in species]
            )
            targets = (labels[indices, None] == labels[indices]) - 2 * np.eye(len(indices))  # -1 is ignored
            self._model.train_on_batch(inputs[indices], targets)
        embeddings = self._backbone(inputs).numpy()
        return np.asarray(self._head(np.abs(embeddings[:, None] - embeddings)).numpy()[..., 0])


def _crop_to_loudest_window(log_mel: FloatArray) -> FloatArray:
    """Return FRAME_COUNT frames, less each band's median, which removes the gain and the background."""
    level = np.maximum(log_mel - np.median(log_mel, axis=0), 0) / 3
    level = np.pad(level, ((0, max(0, FRAME_COUNT - len(level))), (0, 0)))
    start = np.convolve((level**2).sum(axis=1), np.ones(FRAME_COUNT), "valid").argmax()
    return level[start : start + FRAME_COUNT].astype(np.float32)
