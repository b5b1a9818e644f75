"""Train a theme classifier from a few real songs per theme (after Bistel, Martinez and Mindlin, 2021)."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from station.core.arrays import FloatArray
from station.core.errors import InputError
from station.core.progress import track_progress
from station.identification.classifier import DetailCheck, convert_logits_to_match
from station.identification.detail_score import (
    calibrate_detail_threshold,
    compute_detail_score,
    is_detail_test_needed,
)
from station.identification.encoder import SiameseEncoder, pool_ridges
from station.identification.features import BandHz, SongFeatures, get_feature_version
from station.identification.template import Template, compute_adjusted_similarity
from station.identification.theme_matcher import THEME_MATCHER_PARAMETERS
from station_tools.training.dataset import LabelledSongs
from station_tools.training.export import export_model, load_keras
from station_tools.training.surrogates import SURROGATE_FRACTION, SurrogateGenerator, ThemeExamples
from station_tools.training.theme_network import build_theme_network, train_theme_network

log = logging.getLogger(__name__)

MAX_THEME_COUNT = 50
DEFAULT_STEP_COUNT = 400
HOLDOUT_STRIDE = 3  # every third song is held out, starting with the second
DETAIL_TEMPLATE_COUNT = 3  # per theme
UNKNOWN_LABEL = "(none)"


def train_classifier(
    songs: LabelledSongs, band_hz: BandHz, output_path: Path, *, step_count: int | None, seed: int
) -> list[dict[str, Any]]:
    """Train and export a classifier, and return a record per theme with its row of the confusion matrix.

    The confusion matrix is that of a validation model, trained without a third of the songs of each
    theme that has several. The exported model is trained on all songs.
    """
    if len(songs) > MAX_THEME_COUNT:
        raise InputError(
            f"{len(songs)} themes exceed the classifier's limit of {MAX_THEME_COUNT}; use station enroll"
        )
    step_count = step_count or DEFAULT_STEP_COUNT
    checks = calibrate_detail_checks(songs, band_hz)
    keras = load_keras(seed)

    training_songs, held_out_songs = split_holdout(songs)
    confusion: dict[str, dict[str, int]] = {name: {} for name in songs}
    if any(held_out_songs.values()):
        validation_model = fit_classifier(keras, training_songs, band_hz, step_count=step_count, seed=seed)
        validation_checks = {
            name: replace(check, templates=split_holdout({name: check.templates})[0][name])
            for name, check in checks.items()
        }
        confusion = _compute_confusion_matrix(validation_model, validation_checks, held_out_songs, band_hz)
    records = [
        {
            "theme": name,
            "songs": len(songs[name]),
            "held_out": len(held_out_songs[name]),
            "named_as": confusion[name],
        }
        for name in songs
    ]

    model = fit_classifier(keras, songs, band_hz, step_count=step_count, seed=seed)
    detail_checks, templates = serialize_detail_checks(checks)
    card = {
        "kind": "themes",
        "labels": list(songs),
        "band_hz": band_hz,
        "features": get_feature_version(band_hz),
        "detail_checks": detail_checks,
        "steps": step_count,
        "seed": seed,
        "report": records,
    }
    export_model(model, output_path, card, precision="float16", arrays=templates)
    return records


def fit_classifier(
    keras: Any,
    songs: LabelledSongs,
    band_hz: BandHz,
    *,
    step_count: int,
    seed: int,
    surrogate_fraction: float = SURROGATE_FRACTION,
) -> Any:
    """Return a trained Keras model. Its outputs follow the order of `songs`, then the unknown class."""
    themes = [
        ThemeExamples.from_waveforms(name, waveforms, band_hz)
        for name, waveforms in track_progress(songs.items(), "Fitting")
    ]
    feature_tensors = [
        SongFeatures.from_audio(examples.waveforms[0], band_hz).feature_tensor for examples in themes
    ]
    model = build_theme_network(keras, feature_tensors)
    generator = SurrogateGenerator(themes, band_hz, surrogate_fraction, np.random.default_rng(seed))
    train_theme_network(keras, model, generator, step_count)
    return model


def split_holdout(songs: LabelledSongs) -> tuple[LabelledSongs, LabelledSongs]:
    """Return the training songs and the held-out songs. A theme's first song is never held out."""
    training_songs = {
        name: [waveform for index, waveform in enumerate(waveforms) if index % HOLDOUT_STRIDE != 1]
        for name, waveforms in songs.items()
    }
    held_out_songs = {name: waveforms[1::HOLDOUT_STRIDE] for name, waveforms in songs.items()}
    return training_songs, held_out_songs


def _compute_confusion_matrix(
    model: Any, checks: Mapping[str, DetailCheck], songs: LabelledSongs, band_hz: BandHz
) -> dict[str, dict[str, int]]:
    """Return the count of each predicted label, by true label."""
    labels = list(songs)
    confusion = {}
    for name, waveforms in songs.items():
        counts: Counter[str] = Counter()
        for waveform in waveforms:
            features = SongFeatures.from_audio(waveform, band_hz)
            logits = model(features.feature_tensor[None]).numpy()[0]
            counts[convert_logits_to_match(logits, labels, features, checks).name or UNKNOWN_LABEL] += 1
        confusion[name] = dict(counts)
    return confusion


def calibrate_detail_checks(songs: LabelledSongs, band_hz: BandHz) -> dict[str, DetailCheck]:
    """Return the checks that reject unknown songs which are as near to a theme as its near-duplicates are.

    Synthetic negatives differ more than a real bird's near-duplicates, so the network alone accepts those.
    With few near-duplicates, only they are checked, since they may be one theme under two names.
    """
    encoder = SiameseEncoder()
    features = {
        name: [SongFeatures.from_audio(waveform, band_hz) for waveform in waveforms[:DETAIL_TEMPLATE_COUNT]]
        for name, waveforms in songs.items()
    }
    templates = {name: Template.from_features(features[name][0], encoder) for name in songs}
    ridges = {name: [pool_ridges(song.feature_tensor) for song in features[name]] for name in songs}
    impostor_scores = {}
    duplicate_pairs = set()
    for name, query in templates.items():
        similarities = {
            other: compute_adjusted_similarity(query, templates[other]) for other in songs if other != name
        }
        nearest = max(similarities, key=similarities.__getitem__, default=name)
        if similarities.get(nearest, 0) >= THEME_MATCHER_PARAMETERS.duplicate_similarity:
            impostor_scores[name] = max(
                compute_detail_score(ridges[name][0], template, query.peak_snr)
                for template in ridges[nearest]
            )
            duplicate_pairs.add((min(name, nearest), max(name, nearest)))
    for pair in sorted(duplicate_pairs):
        log.warning(
            "%r and %r are near-duplicates. If they are one theme, put their songs in one directory.", *pair
        )
    if not impostor_scores:
        return {}
    threshold = calibrate_detail_threshold(list(impostor_scores.values()), is_ridges=True)
    names = songs if is_detail_test_needed(len(impostor_scores), len(songs)) else impostor_scores
    return {name: DetailCheck(threshold=threshold, templates=ridges[name]) for name in names}


def serialize_detail_checks(checks: Mapping[str, DetailCheck]) -> tuple[dict[str, Any], list[FloatArray]]:
    """Return the card's `detail_checks`, and the templates that it refers to by index."""
    records = {}
    templates: list[FloatArray] = []
    for name, check in checks.items():
        indices = range(len(templates), len(templates) + len(check.templates))
        records[name] = {"threshold": check.threshold, "templates": list(indices)}
        templates += check.templates
    return records, templates
