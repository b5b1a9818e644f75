"""Train or fine-tune the sound classifier, which tells birds from speech and other sounds."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from station.core.arrays import FloatArray
from station.core.progress import track_progress
from station.detection.sound_features import SOUND_FEATURE_VERSION
from station.inference.model_card import read_weights
from station_tools.training.detector_data import generate_training_set
from station_tools.training.detector_examples import PRESENT, Sources
from station_tools.training.detector_network import CLASS_WEIGHTS, build_network, create_loss
from station_tools.training.export import export_model, load_keras
from station_tools.training.optimizer import create_muon

DEFAULT_STEP_COUNT = 14_000
DEFAULT_FINE_TUNING_STEP_COUNT = 300
BATCH_SIZE = 24
FINE_TUNING_BATCH_SIZE = 16
LEARNING_RATE = 4e-3
FINE_TUNING_LEARNING_RATE = 2e-4
EXAMPLE_USE_COUNT = 8  # how often training sees each example, up to MAX_EXAMPLE_COUNT
MAX_EXAMPLE_COUNT = 80_000  # 6.6 GB
EPOCH_COUNT = 10  # only the last one's loss is reported


def train_detector(
    output_path: Path, recordings: Sources, pretrained_path: Path | None, *, step_count: int | None, seed: int
) -> dict[str, Any]:
    """Train on synthetic sounds and any `recordings`, export the model and return its card.

    Args:
        pretrained_path: The detector to fine-tune, or None for random initial weights.
    """
    weights = read_weights(pretrained_path) if pretrained_path else []
    step_count = step_count or (DEFAULT_FINE_TUNING_STEP_COUNT if weights else DEFAULT_STEP_COUNT)
    batch_size = FINE_TUNING_BATCH_SIZE if weights else BATCH_SIZE
    example_count = min(MAX_EXAMPLE_COUNT, max(batch_size, step_count * batch_size // EXAMPLE_USE_COUNT))
    features, labels = generate_training_set(recordings, example_count, seed)
    model, loss = fit_network(load_keras(seed), features, labels, step_count, seed, weights)
    card = {
        "kind": "detector",
        "features": SOUND_FEATURE_VERSION,
        "steps": step_count,
        "seed": seed,
        "fine_tuned": bool(weights),
        "loss": round(loss, 4),
    }
    export_model(model, output_path, card, include_weights=True, precision="float16")
    return card


def fit_network(
    keras: Any,
    features: FloatArray,
    labels: np.ndarray,
    step_count: int,
    seed: int,
    pretrained_weights: Sequence[FloatArray] = (),
) -> tuple[Any, float]:
    """Return the trained model, and its mean loss over the last epoch."""
    model = build_network(keras)
    if pretrained_weights:
        model.set_weights(pretrained_weights)
        for layer in model.layers:  # a user's few recordings would distort their statistics
            layer.trainable = not isinstance(layer, keras.layers.BatchNormalization)
    peak_rate = FINE_TUNING_LEARNING_RATE if pretrained_weights else LEARNING_RATE
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, step_count, alpha=0.005, warmup_target=peak_rate, warmup_steps=step_count // 30 + 1
    )
    # A class without examples is not trained, or the model would unlearn it.
    class_weights = tuple(
        weight * bool((labels[:1000, ..., index] == PRESENT).any())
        for index, weight in enumerate(CLASS_WEIGHTS)
    )
    optimizer = create_muon(keras, schedule, weight_decay=0.05, global_clipnorm=2.0)
    model.compile(optimizer, create_loss(keras, class_weights))
    rng = np.random.default_rng(seed)
    batch_size = FINE_TUNING_BATCH_SIZE if pretrained_weights else BATCH_SIZE

    def generate_batches() -> Iterator[tuple[FloatArray, np.ndarray]]:
        for _ in track_progress(range(step_count), "Training"):
            indices = rng.integers(len(features), size=batch_size)
            yield features[indices], labels[indices]

    epoch_count = min(EPOCH_COUNT, step_count)
    history = model.fit(
        generate_batches(),
        epochs=epoch_count,
        steps_per_epoch=step_count // epoch_count,
        verbose=0,
        shuffle=False,
    )
    return model, float(history.history["loss"][-1])
