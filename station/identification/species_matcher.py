"""Species recognition by similarity to the enrolled examples, or else by BirdNET's labels."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from station.core.arrays import FloatArray
from station.core.events import Match
from station.dsp.scaling import NORM_EPSILON, compute_logistic, scale_to_energy
from station.identification.birdnet_labeller import BirdNetLabeller, compute_week_index
from station.identification.embedding_cache import EmbeddingCache
from station.identification.features import BandHz, SongFeatures, get_feature_version
from station.identification.library import Library, LibraryEntry
from station.identification.species_encoder import SpeciesEncoder

EMBEDDING_DTYPE = np.dtype("<f4")
TEMPLATE_NORM_RANGE = (0.6, 1.2)
MAX_CACHED_THEME_COUNT = 2000


@dataclass(frozen=True, kw_only=True)
class OpenSetCalibration:
    """A softmax over the enrolled species and the unknown class, fitted by benchmarks/species.py."""

    threshold: float  # the similarity at which an enrolled species is as probable as all unknown ones
    scale: float  # similarity per unit of log odds, near a similarity of 0
    curvature: float  # the log odds grow faster at high similarities

    def compute_logits(self, similarities: FloatArray) -> FloatArray:
        """Return each species' logit, relative to that of the unknown class."""
        squares = np.maximum(similarities, 0) ** 2 - self.threshold**2
        return np.asarray((similarities - self.threshold + self.curvature * squares) / self.scale)

    def compute_log_odds(self, similarities: FloatArray) -> float:
        """Return the log odds that a song is of the species with the highest of `similarities`."""
        logits = np.sort(self.compute_logits(similarities))
        return float(logits[-1] - np.logaddexp.reduce(logits[:-1], initial=0))


@dataclass(frozen=True, kw_only=True)
class SpeciesMatcherParameters:
    """Tuned on the real recordings of docs/measurements.md."""

    calibration: OpenSetCalibration = OpenSetCalibration(threshold=0.482, scale=0.328, curvature=3.6)
    birdnet_calibration: OpenSetCalibration = OpenSetCalibration(threshold=0.286, scale=0.061, curvature=0)
    nearest_example_weight: float = 0.5  # the rest is for the mean of a species' examples
    # With BirdNET, the fractions of the energy in the encoder's embedding, its scores and its embedding.
    birdnet_energy_fractions: tuple[float, float, float] = (0.07, 0.73, 0.2)
    birdnet_temperature: float = 2.0  # of the softmax that gives those scores
    birdnet_fade_logit: float = -2.0  # the highest logit at which they have half of their energy
    max_birdnet_attempts: int = 3  # songs of a theme that are analysed in a week before the best is final
    final_birdnet_score: float = 0.9  # a match is final at once from this score


SPECIES_MATCHER_PARAMETERS = SpeciesMatcherParameters()


class SpeciesMatcher:
    """Compares the species encoder's embeddings, concatenated with BirdNET's outputs if available."""

    def __init__(
        self,
        library: Library | None,
        encoder: SpeciesEncoder,
        labeller: BirdNetLabeller | None,
        band_hz: BandHz,
        *,
        parameters: SpeciesMatcherParameters = SPECIES_MATCHER_PARAMETERS,
    ) -> None:
        self._encoder = encoder
        self._labeller = labeller
        self._band_hz = band_hz
        self._parameters = parameters
        self._cache = self._create_cache(library) if library else None
        self._entries: Sequence[LibraryEntry] = []
        self._templates: list[FloatArray] = []  # by entry, each of shape (examples, features)
        # An LRU cache of the best match and the song count, by theme and week.
        self._theme_matches: OrderedDict[tuple[str, int | None], tuple[Match, int]] = OrderedDict()

    def load_species(self, entries: Sequence[LibraryEntry]) -> None:
        """Load the templates of `entries`, if they have changed."""
        if entries == self._entries or self._cache is None:
            return
        self._templates = [
            np.array(
                [
                    np.frombuffer(self._cache.get_embedding(example_id), EMBEDDING_DTYPE)
                    for example_id in entry.example_ids
                ]
            )
            for entry in entries
        ]
        self._entries = entries
        self._theme_matches.clear()

    def save_embeddings(self) -> None:
        """Write newly computed templates to the library."""
        if self._cache:
            self._cache.save_embeddings()

    def identify_species(
        self,
        waveform: FloatArray,
        features: SongFeatures,
        *,
        theme_name: str | None = None,
        song_date: date | None = None,
    ) -> Match | None:
        """Return the nearest species, or None with neither enrolled species nor BirdNET.

        A theme belongs to one species, so BirdNET's result is cached by `theme_name`.
        """
        if not (self._labeller and theme_name):
            return self._match_song(waveform, features, song_date)
        parameters = self._parameters
        key = (theme_name, compute_week_index(song_date) if song_date else None)
        best, song_count = self._theme_matches.get(key, (None, 0))
        if best is None or (
            best.score < parameters.final_birdnet_score and song_count < parameters.max_birdnet_attempts
        ):
            matches = filter(None, (best, self._match_song(waveform, features, song_date)))
            best = max(matches, key=lambda match: match.score)
        self._theme_matches[key] = (best, song_count + 1)
        self._theme_matches.move_to_end(key)
        if len(self._theme_matches) > MAX_CACHED_THEME_COUNT:
            self._theme_matches.popitem(last=False)
        return best

    def compute_embedding(self, waveform: FloatArray, features: SongFeatures) -> FloatArray:
        """Return a song's embedding, which is all zero for silence. Only BirdNET uses `waveform`."""
        embedding = self._encoder.compute_embedding(features)
        if self._labeller:
            birdnet_outputs = self._labeller.birdnet.analyze_waveform(waveform)
            embedding = (
                join_embeddings(embedding, *birdnet_outputs, parameters=self._parameters) * embedding.any()
            )
        return embedding.astype(EMBEDDING_DTYPE)

    def convert_to_templates(self, embeddings: FloatArray) -> FloatArray:
        """Return examples' embeddings as they are enrolled. With BirdNET, a faint one gets unit norm too."""
        if not self._labeller:
            return embeddings
        return np.asarray(embeddings / (np.linalg.norm(embeddings, axis=-1, keepdims=True) + NORM_EPSILON))

    def _match_song(
        self, waveform: FloatArray, features: SongFeatures, song_date: date | None
    ) -> Match | None:
        labeller = self._labeller
        if not self._entries:
            if not labeller:
                return None
            _, logits = labeller.birdnet.analyze_waveform(waveform)
            return labeller.convert_logits_to_match(logits, song_date)
        parameters = self._parameters
        embedding = self.compute_embedding(waveform, features)
        similarities = compute_species_similarities(self._templates, embedding, parameters=parameters)
        calibration = parameters.birdnet_calibration if labeller else parameters.calibration
        nearest = self._entries[int(similarities.argmax())].name
        match = Match.from_log_odds(nearest, calibration.compute_log_odds(similarities))
        if labeller and match.name:
            return replace(match, common_name=labeller.birdnet.find_common_name(match.name))
        return match

    def _serialize_template(self, waveform: FloatArray) -> bytes:
        embedding = self.compute_embedding(waveform, SongFeatures.from_audio(waveform, self._band_hz))
        return self.convert_to_templates(embedding).tobytes()

    def _create_cache(self, library: Library) -> EmbeddingCache:
        cache_key = f"species {self._encoder.digest}, {get_feature_version(self._band_hz)}, {self._band_hz}"
        if self._labeller:
            parameters = self._parameters
            cache_key += f", BirdNET 2.4 at {parameters.birdnet_energy_fractions}"
            cache_key += f", {parameters.birdnet_temperature}, {parameters.birdnet_fade_logit}"
        return EmbeddingCache(
            library,
            cache_key=cache_key,
            compute_embedding=self._serialize_template,
            is_valid=_is_valid_template,
        )


def _is_valid_template(serialized: bytes) -> bool:
    if len(serialized) % EMBEDDING_DTYPE.itemsize:
        return False
    norm = math.hypot(*np.frombuffer(serialized, EMBEDDING_DTYPE).tolist())  # no overflow on corrupt values
    return TEMPLATE_NORM_RANGE[0] < norm < TEMPLATE_NORM_RANGE[1]


def join_embeddings(
    encoder_embedding: FloatArray,
    birdnet_embedding: FloatArray,
    logits: FloatArray,
    *,
    parameters: SpeciesMatcherParameters = SPECIES_MATCHER_PARAMETERS,
) -> FloatArray:
    """Return the encoder's embedding, BirdNET's softened scores and its embedding, with a norm of up to 1.

    The scores are best for a species that BirdNET knows and detects. Where it detects nothing they are alike
    for all songs, so they fade, and the embeddings decide.
    """
    scores = np.exp((logits - logits.max()) / parameters.birdnet_temperature)
    detection = compute_logistic(float(logits.max()) - parameters.birdnet_fade_logit)
    parts = (encoder_embedding, scores - scores.mean(), birdnet_embedding - birdnet_embedding.mean())
    energies = np.multiply(parameters.birdnet_energy_fractions, (1, detection, 1))
    return np.concatenate(
        [scale_to_energy(part, energy) for part, energy in zip(parts, energies, strict=True)]
    )


def compute_species_similarities(
    templates: Sequence[FloatArray],
    embeddings: FloatArray,
    *,
    parameters: SpeciesMatcherParameters = SPECIES_MATCHER_PARAMETERS,
) -> FloatArray:
    """Return each species' similarity: a blend of the dot products with its nearest and its mean example.

    The mean example is rescaled to the examples' mean norm.

    Args:
        templates: Each species' embeddings, shape (examples, features).
        embeddings: Shape (..., features), which gives a result of shape (..., species).
    """
    weight = parameters.nearest_example_weight
    similarities = []
    for examples in templates:
        products = embeddings @ examples.T
        gain = np.linalg.norm(examples, axis=1).mean() / (np.linalg.norm(examples.sum(axis=0)) + NORM_EPSILON)
        similarities.append(weight * products.max(axis=-1) + (1 - weight) * gain * products.sum(axis=-1))
    return np.stack(similarities, axis=-1)
