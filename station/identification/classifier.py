"""The classifier of a fixed set of themes, from `station-tools train themes`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from station.core.arrays import FloatArray
from station.core.errors import InputError
from station.core.events import Match
from station.identification.detail_score import compute_detail_score
from station.identification.encoder import pool_ridges
from station.identification.features import (
    FEATURE_VERSION,
    LOW_BAND_LIMIT_HZ,
    BandHz,
    SongFeatures,
    get_feature_version,
)
from station.identification.theme_matcher import THEME_MATCHER_PARAMETERS
from station.inference.interpreter import TfliteModel
from station.inference.model_card import read_flatbuffer, read_model_card, read_weights


@dataclass(frozen=True, kw_only=True)
class DetailCheck:
    """What a song must also pass to be named as a theme that has near-duplicates."""

    threshold: float  # of `compute_detail_score`
    templates: Sequence[FloatArray]  # `pool_ridges` of some of the theme's songs


class ThemeClassifier:
    """A trained network with one class per theme, and one for all unknown themes."""

    def __init__(self, path: Path) -> None:
        card = read_model_card(path, "themes")
        low_hz, high_hz = card["band_hz"]
        if card["features"] == FEATURE_VERSION:  # these features end there, whatever the band
            high_hz = min(high_hz, LOW_BAND_LIMIT_HZ)
        self.band_hz: BandHz = (low_hz, high_hz)
        if card["features"] != get_feature_version(self.band_hz):
            raise InputError(f"{path}: made by a newer Chingolo; upgrade this one")
        self.path = path
        self._model = TfliteModel(path, read_flatbuffer(path))
        self._labels: list[str] = card["labels"]
        templates = [template.astype(np.float32) for template in read_weights(path)]
        self.detail_checks = {
            label: DetailCheck(
                threshold=check["threshold"], templates=[templates[index] for index in check["templates"]]
            )
            for label, check in card.get("detail_checks", {}).items()
        }

    def classify_song(self, features: SongFeatures) -> Match:
        """Return the most probable theme. `features` must have been computed for `self.band_hz`."""
        logits = self._model(features.feature_tensor[None])[0]
        return convert_logits_to_match(logits, self._labels, features, self.detail_checks)


def convert_logits_to_match(
    logits: FloatArray, labels: list[str], features: SongFeatures, checks: Mapping[str, DetailCheck]
) -> Match:
    """Return the most probable theme, scored by its softmax probability or else its lower detail score.

    Args:
        logits: Shape (labels + 1,). The last is the unknown class.
    """
    best_index = int(logits[:-1].argmax())
    log_odds = logits[best_index] - np.logaddexp.reduce(np.delete(logits, best_index))
    check = checks.get(labels[best_index])
    if check and log_odds >= 0:
        ridges = pool_ridges(features.feature_tensor)
        score = max(compute_detail_score(ridges, template, features.peak_snr) for template in check.templates)
        log_odds = min(log_odds, (score - check.threshold) / THEME_MATCHER_PARAMETERS.score_scale)
    return Match.from_log_odds(labels[best_index], float(log_odds))
