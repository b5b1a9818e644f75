"""Species from one recording each, beside BirdNET. One recording is enrolled, and the others are identified.

closed         up to 53 species are enrolled: the fraction of songs whose `species.nearest` is right
known_named    half of those are enrolled: the fraction of their songs whose `species.name` is right
unknown_named  the fraction of the other half's songs that get a `species.name`
open           the mean of `known_named` and 1 - `unknown_named`
precision      the fraction of those names that are right
"""

import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy.special import softmax

from benchmarks.common.options import Options
from benchmarks.common.songs import BAND_HZ
from benchmarks.identification.species_data import (
    Species,
    read_european_species,
    read_nips4b_species,
    read_xeno_canto_species,
)
from benchmarks.measure import print_result
from benchmarks.peers.birdnet import MODEL_PATH
from station.core.arrays import FloatArray, IntArray
from station.identification.birdnet import LABEL_COUNT, BirdNet
from station.identification.birdnet_labeller import BirdNetLabeller
from station.identification.features import SongFeatures
from station.identification.species_encoder import SpeciesEncoder
from station.identification.species_matcher import (
    SPECIES_MATCHER_PARAMETERS,
    OpenSetCalibration,
    SpeciesMatcher,
    compute_species_similarities,
)

MAX_SPECIES_COUNT = 53
TRIAL_COUNT = 20

Embeddings = list[list[FloatArray]]  # by species and recording, each of shape (songs, features)
Trial = tuple[FloatArray, IntArray]


def create_matcher(*, uses_birdnet: bool) -> SpeciesMatcher:
    """Return a matcher with the shipped encoder and no library."""
    labeller = BirdNetLabeller(BirdNet(MODEL_PATH), None, None) if uses_birdnet else None
    return SpeciesMatcher(None, SpeciesEncoder(), labeller, BAND_HZ)


def map_songs(species: list[Species], embed_song: Callable[[FloatArray], FloatArray]) -> Embeddings:
    """Apply `embed_song` to every waveform."""
    return [[np.array(list(map(embed_song, songs))) for songs in recordings] for recordings in species]


def embed_species(species: list[Species], matcher: SpeciesMatcher) -> Embeddings:
    """Return the matcher's embedding of every song."""
    return map_songs(
        species, lambda song: matcher.compute_embedding(song, SongFeatures.from_audio(song, BAND_HZ))
    )


def draw_trials(
    species: Embeddings, convert_to_templates: Callable[[FloatArray], FloatArray]
) -> Iterator[Trial]:
    """Yield similarities, shape (songs, species), and each song's species index; the order is random."""
    rng = np.random.default_rng(1)
    for _ in range(TRIAL_COUNT):
        templates = []
        queries: list[FloatArray] = []
        labels: list[int] = []
        for label, index in enumerate(rng.permutation(len(species))[:MAX_SPECIES_COUNT]):
            enrolled, *others = (species[index][number] for number in rng.permutation(len(species[index])))
            templates.append(convert_to_templates(enrolled))
            queries += [song for recording in others for song in recording]
            labels += [label] * (len(queries) - len(labels))
        yield compute_species_similarities(templates, np.array(queries)), np.array(labels)


def score_trials(trials: Iterable[Trial], calibration: OpenSetCalibration) -> dict[str, float]:
    """Return the mean scores of the module's docstring."""
    rows = []
    for similarities, labels in trials:
        enrolled = similarities[:, : similarities.shape[1] // 2]
        is_known = labels < enrolled.shape[1]
        is_named = np.array([calibration.compute_log_odds(row) >= 0 for row in enrolled])
        is_right = is_named & (enrolled.argmax(axis=1) == labels)
        closed = np.mean(similarities.argmax(axis=1) == labels)
        rows.append(
            [
                closed,
                is_right[is_known].mean(),
                1 - is_named[~is_known].mean(),
                is_right.sum(),
                is_named.sum(),
            ]
        )
    closed, known, unnamed, right_count, named_count = np.mean(rows, axis=0)
    precision = right_count / named_count
    return {
        "closed": closed,
        "open": (known + unnamed) / 2,
        "known_named": known,
        "unknown_named": 1 - unnamed,
        "precision": precision,
    }


def evaluate_matcher(name: str, species: list[Species], *, uses_birdnet: bool) -> None:
    """Print the station's scores, and the processor time of a song's features and embedding."""
    parameters = SPECIES_MATCHER_PARAMETERS
    matcher = create_matcher(uses_birdnet=uses_birdnet)
    start_cpu_s = time.process_time()
    embeddings = embed_species(species, matcher)
    song_ms = (
        1000
        * (time.process_time() - start_cpu_s)
        / sum(len(songs) for recordings in species for songs in recordings)
    )
    calibration = parameters.birdnet_calibration if uses_birdnet else parameters.calibration
    scores = score_trials(draw_trials(embeddings, matcher.convert_to_templates), calibration)
    print_result(
        "with BirdNET" if uses_birdnet else "encoder",
        songs=name,
        species=len(species),
        **scores,
        song_ms=song_ms,
    )


def evaluate_birdnet(name: str, species: list[Species]) -> None:
    """Print the closed-set accuracy of the cosine of BirdNET's embeddings, and of its softened scores."""
    birdnet = BirdNet(MODEL_PATH)

    def embed_song(waveform: FloatArray) -> FloatArray:
        embedding, logits = birdnet.analyze_waveform(waveform)
        scores = softmax(logits / SPECIES_MATCHER_PARAMETERS.birdnet_temperature)
        return np.concatenate([embedding, scores / np.linalg.norm(scores)])

    outputs = map_songs(species, embed_song)
    for method, columns in {
        "BirdNET's scores": slice(-LABEL_COUNT, None),
        "BirdNET's embedding": slice(-LABEL_COUNT),
    }.items():
        trials = draw_trials(
            [[songs[:, columns] for songs in recordings] for recordings in outputs], np.asarray
        )
        closed = np.mean([np.mean(similarities.argmax(axis=1) == labels) for similarities, labels in trials])
        print_result(method, songs=name, closed=closed)


def run_benchmark(options: Options) -> None:
    """Print the scores of each method on each set."""
    sets = {
        "Xeno-canto songs": read_xeno_canto_species(options, "song", is_held_out=True),
        "Xeno-canto calls": read_xeno_canto_species(options, "call", is_held_out=True),
        "European species": read_european_species(options),
        "NIPS4Bplus songs": read_nips4b_species(options, "song"),
        "NIPS4Bplus calls": read_nips4b_species(options, "call"),
    }
    for name, species in sets.items():
        evaluate_matcher(name, species, uses_birdnet=False)
        evaluate_matcher(name, species, uses_birdnet=True)
        if options.includes_peers:
            evaluate_birdnet(name, species)
