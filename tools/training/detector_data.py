"""Generate the sound classifier's training set on every core."""

from functools import partial

import numpy as np

from station.core.arrays import FloatArray
from station_tools.synthesis.interference import generate_interference
from station_tools.synthesis.vocalizations import generate_vocalization
from station_tools.training.detector_examples import Sources, generate_example
from station_tools.training.parallel import generate_in_parallel

EXAMPLES_PER_SYNTHETIC_BIRD = 12
EXAMPLES_PER_SYNTHETIC_INTERFERENCE = 36


def generate_training_set(
    recordings: Sources, example_count: int, seed: int
) -> tuple[FloatArray, np.ndarray]:
    """Return the features and labels of random mixtures of `recordings` and synthetic sources.

    Call it before Keras is imported, because it may fork.
    """
    bird_count = -(-example_count // EXAMPLES_PER_SYNTHETIC_BIRD)
    other_count = -(-example_count // EXAMPLES_PER_SYNTHETIC_INTERFERENCE)
    sources = {
        **recordings,
        "synthetic bird": list(
            generate_in_parallel(_generate_bird, bird_count, [seed, 0], "Synthesizing birds")
        ),
        "synthetic other": list(
            generate_in_parallel(_generate_other, other_count, [seed, 1], "Synthesizing noise")
        ),
    }
    examples = generate_in_parallel(partial(generate_example, sources), example_count, [seed, 2], "Mixing")
    first_features, first_labels = next(examples)
    features = np.repeat(first_features[None], example_count, axis=0)
    labels = np.repeat(first_labels[None], example_count, axis=0)
    for index, example in enumerate(examples, 1):
        features[index], labels[index] = example
    return features, labels


def _generate_bird(rng: np.random.Generator) -> FloatArray:
    return generate_vocalization(rng).astype(np.float16)


def _generate_other(rng: np.random.Generator) -> FloatArray:
    return generate_interference(rng).astype(np.float16)
