"""Name a song by BirdNET's own labels, among the species that the location, date and study allow."""

import logging
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np

from station.config.schema import Origin
from station.core.arrays import BoolArray, FloatArray
from station.core.errors import InputError
from station.core.events import Match
from station.core.outputs import compute_file_digest
from station.identification.birdnet import (
    LABEL_COUNT,
    LOCATION_MODEL_FILENAME,
    LOCATION_MODEL_SHA256S,
    BirdNet,
)
from station.identification.species_list import read_species_list
from station.inference.interpreter import TfliteModel

log = logging.getLogger(__name__)

WEEKS_PER_MONTH = 4
WEEK_COUNT = 12 * WEEKS_PER_MONTH


@dataclass(frozen=True, kw_only=True)
class BirdNetLabellerParameters:
    """The occurrence threshold is the default of BirdNET-Analyzer."""

    min_occurrence: float = 0.03  # of the location model's output
    margin_weeks: int = 1  # a species is allowed this long before and after its season


BIRDNET_LABELLER_PARAMETERS = BirdNetLabellerParameters()


class BirdNetLabeller:
    """Allows the species of `species_list_path`, or else those that occur at `origin`, or else all."""

    def __init__(
        self,
        birdnet: BirdNet,
        origin: Origin | None,
        species_list_path: Path | None,
        *,
        parameters: BirdNetLabellerParameters = BIRDNET_LABELLER_PARAMETERS,
    ) -> None:
        self.birdnet = birdnet
        self.model_paths: dict[str, Path] = {}  # the files that select the species, by role
        self._is_allowed = np.ones((WEEK_COUNT, LABEL_COUNT), bool)
        if species_list_path:
            self._is_allowed[:] = False
            self._is_allowed[:, read_species_list(species_list_path, birdnet.get_labels())] = True
            self.model_paths["species_list"] = species_list_path
        elif origin and birdnet.location_model_path:
            self._is_allowed = _predict_occurrence(birdnet.location_model_path, origin, parameters)
            self.model_paths["birdnet_location"] = birdnet.location_model_path
        elif origin:
            log.warning(
                "%s: has no %s beside it, so species are not limited to array.origin; "
                "run station fetch-birdnet again.",
                birdnet.path,
                LOCATION_MODEL_FILENAME,
            )

    def convert_logits_to_match(self, logits: FloatArray, song_date: date | None) -> Match:
        """Return the allowed label with the highest logit. With no date, all seasons count."""
        labels = self.birdnet.get_labels()
        top_label = labels[logits.argmax()]
        if top_label.is_noise:
            return Match(name=None, nearest=top_label.scientific_name, score=0.0)
        is_allowed = self._is_allowed[compute_week_index(song_date)] if song_date else self._is_allowed.any(0)
        index = np.where(is_allowed, logits, -np.inf).argmax()
        label = labels[index]
        if label.is_noise:
            return Match(name=None, nearest=label.scientific_name, score=0.0)
        # A song that fits an excluded species better may be of that species, so the lead counts against it.
        lead = logits.max() - logits[index]
        match = Match.from_log_odds(label.scientific_name, float(logits[index] - lead))
        return replace(match, common_name=label.common_name) if match.name else match


def compute_week_index(song_date: date) -> int:
    """Return the week from 0 to 47. BirdNET divides each month into four."""
    return (song_date.month - 1) * WEEKS_PER_MONTH + min((song_date.day - 1) // 7, WEEKS_PER_MONTH - 1)


def _predict_occurrence(path: Path, origin: Origin, parameters: BirdNetLabellerParameters) -> BoolArray:
    """Return whether each species occurs, shape (WEEK_COUNT, LABEL_COUNT). The model is not retained."""
    if compute_file_digest(path) not in LOCATION_MODEL_SHA256S:
        raise InputError(f"{path}: not BirdNET 2.4's location model; get it with station fetch-birdnet")
    model = TfliteModel(path)
    occurrence = np.concatenate(
        [model(np.array([[origin.latitude, origin.longitude, week + 1]])) for week in range(WEEK_COUNT)]
    )
    shifts = range(-parameters.margin_weeks, parameters.margin_weeks + 1)
    is_present = occurrence >= parameters.min_occurrence
    return np.asarray(np.any([np.roll(is_present, shift, axis=0) for shift in shifts], axis=0))
