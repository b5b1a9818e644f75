"""One branch of the Siamese network for species: from a song's features to one vector."""

from functools import cached_property
from pathlib import Path

import numpy as np

from station.core.arrays import FloatArray
from station.core.errors import InputError
from station.core.outputs import compute_file_digest
from station.identification.features import SongFeatures
from station.identification.species_descriptor import DESCRIPTOR_VERSION, compute_species_descriptor
from station.inference.interpreter import TfliteModel
from station.inference.model_card import SHIPPED_MODEL_DIRECTORY, read_flatbuffer, read_model_card

MODEL_KIND = "encoder --species"
DEFAULT_SPECIES_ENCODER_PATH = SHIPPED_MODEL_DIRECTORY / "species-encoder.tflite"


class SpeciesEncoder:
    """Computes species embeddings with the model at `path`, by default the shipped one."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or DEFAULT_SPECIES_ENCODER_PATH
        if read_model_card(self.path, MODEL_KIND).get("descriptor") != DESCRIPTOR_VERSION:
            raise InputError(f"{self.path}: trained by another version of Chingolo; train it again")
        self.digest = compute_file_digest(self.path)

    @cached_property
    def _model(self) -> TfliteModel:
        """Loaded on first use, since a library without species does not need it."""
        return TfliteModel(self.path, read_flatbuffer(self.path))

    def compute_embedding(self, features: SongFeatures) -> FloatArray:
        """Return the embedding. Its norm is about 1, less for an indistinct song, and 0 for silence."""
        descriptor = compute_species_descriptor(features)
        return np.asarray(self._model(descriptor[None])[0] * descriptor.any())
