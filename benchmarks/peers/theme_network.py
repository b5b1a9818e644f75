"""The convolutional theme classifier of Bistel, Martinez and Mindlin."""

import math
from typing import Any

import numpy as np
from PIL import Image
from scipy import signal

from station.core.arrays import FloatArray, IntArray
from station.core.constants import SAMPLE_RATE_HZ

BATCH_SIZE = 10
BINS = slice(35, 186)  # 1.5 to 8 kHz
DYNAMIC_RANGE = 600  # as a power ratio
IMAGE_WIDTH = 300
IMAGE_HEIGHT = 200


def fix_length(waveform: FloatArray, sample_count: int) -> FloatArray:
    """Truncate or zero-pad the end of a waveform."""
    return np.pad(waveform, (0, sample_count))[:sample_count]


def compute_image(waveform: FloatArray, sample_count: int) -> IntArray:
    """Return the 8-bit log spectrogram of the paper's section 2, shape (height, width, 1)."""
    _, _, powers = signal.spectrogram(
        fix_length(waveform, sample_count), SAMPLE_RATE_HZ, ("gaussian", 128), nperseg=1024, noverlap=512
    )
    powers = powers[BINS]
    relative_powers = np.maximum(powers / powers.max(), 1 / DYNAMIC_RANGE)
    levels = np.log(relative_powers) / np.log(DYNAMIC_RANGE) + 1
    image = Image.fromarray((255 * levels).astype(np.uint8)).resize((IMAGE_WIDTH, IMAGE_HEIGHT))
    return np.asarray(image)[..., None]


def build_network(keras: Any, class_count: int) -> Any:
    """Return the paper's convolutional classifier, compiled."""
    layers = keras.layers
    regularizer = keras.regularizers.L2(0.001)
    inputs = keras.Input((IMAGE_HEIGHT, IMAGE_WIDTH, 1))
    model = keras.Sequential([inputs, layers.Rescaling(1 / 255)])
    for filter_count in (8, 16, 16, 32):
        model.add(layers.Conv2D(filter_count, 3, activation="relu", kernel_regularizer=regularizer))
        model.add(layers.MaxPooling2D())
    dense_layers = [
        layers.Flatten(),
        layers.Dropout(0.5),
        layers.Dense(1024, "relu", kernel_regularizer=regularizer),
    ]
    for layer in dense_layers:
        model.add(layer)
    model.add(layers.Dense(class_count, "softmax"))
    model.compile(keras.optimizers.Adam(1e-4), "sparse_categorical_crossentropy")
    return model


def classify_with_paper_network(
    keras: Any, surrogates: list[FloatArray], labels: IntArray, queries: list[FloatArray], step_count: int
) -> tuple[IntArray, float]:
    """Train on `surrogates`, and return the label of each query and the model's size in megabytes."""
    model = build_network(keras, labels.max() + 1)
    sample_count = max(map(len, surrogates))
    images = np.stack([compute_image(waveform, sample_count) for waveform in surrogates])
    epoch_count = math.ceil(step_count * BATCH_SIZE / len(images))
    model.fit(images, labels, batch_size=BATCH_SIZE, epochs=epoch_count, verbose=0)
    query_images = np.stack([compute_image(waveform, sample_count) for waveform in queries])
    return model.predict(query_images, verbose=0).argmax(axis=1), 4e-6 * model.count_params()
