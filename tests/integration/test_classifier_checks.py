"""The classifier's rejection of unknown near-duplicates, and its model card."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

from station.identification.classifier import ThemeClassifier, convert_logits_to_match
from station.identification.features import SongFeatures
from station.inference.model_card import attach_model_card, read_model_card
from station_tools.training.classifier import calibrate_detail_checks, serialize_detail_checks
from support.songs import BAND_HZ, synthesize_random_sweeps, synthesize_sweeps

RELEASED_PATH = Path(__file__).parents[1] / "released/3421b8f/themes.tflite"


def synthesize_variant(variant_seed, noise_seed=0):
    """Return a song whose pitches differ from the other variants' by about half a band."""
    sweeps_hz = np.random.default_rng(0).uniform(2000, 9000, (24, 2))
    offsets_hz = np.random.default_rng(variant_seed).normal(0, 90, (24, 1))
    return synthesize_sweeps(sweeps_hz + offsets_hz, sweep_s=0.05, noise_seed=100 * variant_seed + noise_seed)


def write_classifier(path, templates=(), **changes):
    """Write the released network with another card."""
    with zipfile.ZipFile(RELEASED_PATH) as archive:
        flatbuffer = RELEASED_PATH.read_bytes()[: archive.infolist()[0].header_offset]
    card = read_model_card(RELEASED_PATH, "themes") | changes
    path.write_bytes(attach_model_card(flatbuffer, card, templates))
    return ThemeClassifier(path)


def test_nine_in_ten_unknown_near_duplicates_are_rejected_although_the_network_is_certain():
    songs = {str(seed): [synthesize_variant(seed)] for seed in range(1, 6)}
    checks = calibrate_detail_checks(songs, BAND_HZ)
    logits = np.array([20.0, 0, 0, 0, 0, 0])
    names = [
        convert_logits_to_match(logits, list(songs), SongFeatures.from_audio(waveform, BAND_HZ), checks).name
        for waveform in (synthesize_variant(1, noise_seed=1), *map(synthesize_variant, range(10, 30)))
    ]
    assert names[0] == "1"
    assert names[1:].count("1") <= 2


def test_one_theme_under_two_names_does_not_affect_the_others():
    songs = {name: [synthesize_random_sweeps(seed)] for name, seed in (("a", 1), ("b", 1), ("c", 2))}
    assert calibrate_detail_checks(songs, BAND_HZ).keys() == {"a", "b"}


def test_the_checks_are_stored_in_the_model_file(tmp_path):
    checks = calibrate_detail_checks({name: [synthesize_random_sweeps(1)] * 2 for name in "ab"}, BAND_HZ)
    records, templates = serialize_detail_checks(checks)
    loaded = write_classifier(tmp_path / "m.tflite", templates, detail_checks=records).detail_checks
    assert loaded["b"].threshold == checks["b"].threshold
    np.testing.assert_array_equal(loaded["b"].templates, checks["b"].templates)


@pytest.mark.parametrize(("version", "expected_hz"), [(1, 10_000), (2, 14_000)])
def test_a_classifier_gets_the_features_that_it_was_trained_on(tmp_path, version, expected_hz):
    classifier = write_classifier(tmp_path / "m.tflite", band_hz=[1000, 14_000], features=version)
    assert classifier.band_hz == (1000, expected_hz)
