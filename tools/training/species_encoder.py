"""Train or fine-tune the Siamese species encoder (after Acconciaco and Ntalampiras)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from station.core.arrays import FloatArray, IntArray
from station.core.progress import track_progress
from station.identification.features import BandHz
from station.identification.species_descriptor import DESCRIPTOR_VERSION
from station.identification.species_encoder import MODEL_KIND
from station.inference.model_card import read_weights
from station_tools.training.dataset import LabelledSongs
from station_tools.training.export import export_model, load_keras
from station_tools.training.species_data import GROUP_SIZE, Sources, generate_species_groups
from station_tools.training.species_network import (
    build_encoder,
    build_head,
    create_contrastive_loss,
    fit_projection,
    select_cohort,
)

MAX_GROUP_COUNT = 100_000  # 2.4 GB
WEIGHT_DECAY = 0.05
REAL_GROUP_WEIGHT = 3.0  # in the projection, relative to a synthetic group
EPOCH_COUNT = 10  # only the last one's loss is reported


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    """The size and the composition of a training run."""

    step_count: int
    groups_per_batch: int
    group_use_count: int  # how often training sees each group, up to MAX_GROUP_COUNT
    learning_rate: float
    real_fraction: float  # these two as in `Sources`
    unaltered_fraction: float

    @property
    def group_count(self) -> int:
        """The size of the training set."""
        group_count = self.step_count * self.groups_per_batch // self.group_use_count
        return min(MAX_GROUP_COUNT, max(self.groups_per_batch, group_count))


FROM_SCRATCH = TrainingPlan(
    step_count=900,
    groups_per_batch=100,
    group_use_count=10,
    learning_rate=3e-3,
    real_fraction=0.3,
    unaltered_fraction=0,
)
FINE_TUNING = TrainingPlan(
    step_count=200,
    groups_per_batch=32,
    group_use_count=10,
    learning_rate=1e-3,
    real_fraction=0.75,
    unaltered_fraction=0.7,
)


def train_species_encoder(
    output_path: Path,
    songs: LabelledSongs,
    band_hz: BandHz,
    pretrained_path: Path | None,
    *,
    step_count: int | None,
    seed: int,
) -> dict[str, Any]:
    """Train on synthetic species and any real `songs`, export the encoder and return its model card.

    Args:
        pretrained_path: The encoder to fine-tune, or None for random initial weights.
    """
    weights = read_weights(pretrained_path) if pretrained_path else []
    plan = FINE_TUNING if weights else FROM_SCRATCH
    plan = replace(plan, step_count=step_count or plan.step_count)
    descriptors, classes = generate_training_set(songs, band_hz, plan, seed)
    model, loss = fit_species_network(load_keras(seed), descriptors, classes, plan, seed, weights)
    card = {
        "kind": MODEL_KIND,
        "descriptor": DESCRIPTOR_VERSION,
        "steps": plan.step_count,
        "seed": seed,
        "real_species": len(songs),
        "fine_tuned": bool(weights),
        "loss": round(loss, 4),
    }
    export_model(model, output_path, card, include_weights=True, precision="int8")
    return card


def generate_training_set(
    songs: LabelledSongs, band_hz: BandHz, plan: TrainingPlan, seed: int
) -> tuple[FloatArray, IntArray]:
    """Return the descriptors and classes of `generate_species_groups` for a plan."""
    sources = Sources.from_songs(
        songs, band_hz, real_fraction=plan.real_fraction, unaltered_fraction=plan.unaltered_fraction
    )
    return generate_species_groups(sources, plan.group_count, seed)


def fit_species_network(
    keras: Any,
    descriptors: FloatArray,
    classes: IntArray,
    plan: TrainingPlan,
    seed: int,
    pretrained_weights: Sequence[FloatArray] = (),
) -> tuple[Any, float]:
    """Return the trained model, and its mean loss over the last epoch. Fine-tuning changes only the head."""
    head = build_head(keras)
    projection = list(pretrained_weights[:2]) or fit_projection(
        descriptors, np.where(classes >= 0, REAL_GROUP_WEIGHT, 1.0)
    )
    if pretrained_weights:
        head.set_weights(pretrained_weights[3:])
    kernel, bias = (weights.astype(np.float32) for weights in projection)
    discriminants = np.array([group @ kernel + bias for group in descriptors])
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, plan.step_count, warmup_target=plan.learning_rate, warmup_steps=plan.step_count // 30 + 1
    )
    head.compile(keras.optimizers.AdamW(schedule, weight_decay=WEIGHT_DECAY), create_contrastive_loss(keras))
    rng = np.random.default_rng(seed)

    def generate_batches() -> Iterator[tuple[FloatArray, IntArray]]:
        for _ in track_progress(range(plan.step_count), "Training"):
            indices = rng.choice(len(discriminants), plan.groups_per_batch, replace=False)
            yield np.concatenate(discriminants[indices]), classes[indices].repeat(GROUP_SIZE)

    epoch_count = min(EPOCH_COUNT, plan.step_count)
    history = head.fit(
        generate_batches(),
        epochs=epoch_count,
        steps_per_epoch=plan.step_count // epoch_count,
        verbose=0,
        shuffle=False,
    )
    cohort = pretrained_weights[2] if pretrained_weights else select_cohort(discriminants)
    return build_encoder(keras, projection, cohort, head), float(history.history["loss"][-1])
