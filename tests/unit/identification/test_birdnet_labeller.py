"""BirdNET's labels under its location model and a species list."""

from datetime import date

import numpy as np
import pytest

from station.config.schema import Origin
from station.core.errors import InputError
from station.identification.birdnet import LABEL_COUNT, BirdNet
from station.identification.birdnet_labeller import BirdNetLabeller, compute_week_index
from support.songs import find_birdnet_model

ALBERTA = Origin(latitude=55, longitude=-113, bearing_deg=0)
JUNE = date(2027, 6, 10)


@pytest.fixture(scope="module")
def birdnet():
    return BirdNet(find_birdnet_model())


@pytest.fixture(scope="module")
def alberta_labeller(birdnet):
    return BirdNetLabeller(birdnet, ALBERTA, None)


def label_song(labeller, logits_by_name, song_date=JUNE):
    names = [label.common_name for label in labeller.birdnet.get_labels()]
    logits = np.full(LABEL_COUNT, -10.0)
    logits[list(map(names.index, logits_by_name))] = list(logits_by_name.values())
    return labeller.convert_logits_to_match(logits, song_date)


def test_a_species_outside_its_range_is_not_named(birdnet, alberta_labeller):
    logits = {"Hutton's Vireo": 2.5, "Red-eyed Vireo": 2}
    assert label_song(BirdNetLabeller(birdnet, None, None), logits).name == "Vireo huttoni"
    match = label_song(alberta_labeller, logits)
    assert (match.name, match.common_name) == ("Vireo olivaceus", "Red-eyed Vireo")


def test_a_song_that_fits_an_excluded_species_far_better_is_unnamed(alberta_labeller):
    match = label_song(alberta_labeller, {"Hutton's Vireo": 5, "Red-eyed Vireo": 1})
    assert (match.name, match.common_name, match.nearest) == (None, None, "Vireo olivaceus")


@pytest.mark.parametrize(
    ("song_date", "expected"),
    [(JUNE, "Seiurus aurocapilla"), (date(2027, 1, 10), None), (None, "Seiurus aurocapilla")],
)
def test_a_migrant_is_named_in_its_season_or_without_a_date(alberta_labeller, song_date, expected):
    assert label_song(alberta_labeller, {"Ovenbird": 3}, song_date).name == expected


def test_noise_is_not_named(alberta_labeller):
    match = label_song(alberta_labeller, {"Siren": 3, "Ovenbird": 2.5})
    assert (match.name, match.nearest, match.score) == (None, "Siren", 0)


def test_a_species_list_overrides_the_location(birdnet, tmp_path):
    path = tmp_path / "species.txt"
    path.write_text("Vireo huttoni\n")
    labeller = BirdNetLabeller(birdnet, ALBERTA, path)
    assert label_song(labeller, {"Hutton's Vireo": 2}).name == "Vireo huttoni"
    assert label_song(labeller, {"Ovenbird": 4}).name is None
    assert labeller.model_paths == {"species_list": path}


def test_a_copy_without_the_location_model_warns_and_names_every_species(birdnet, monkeypatch, caplog):
    monkeypatch.setattr(birdnet, "location_model_path", None)
    assert label_song(BirdNetLabeller(birdnet, ALBERTA, None), {"Hutton's Vireo": 2}).name == "Vireo huttoni"
    assert "run station fetch-birdnet again" in caplog.text


def test_a_location_model_with_one_altered_weight_is_refused(birdnet, monkeypatch, tmp_path):
    content = bytearray(birdnet.location_model_path.read_bytes())
    content[len(content) // 2] ^= 1
    monkeypatch.setattr(birdnet, "location_model_path", tmp_path / "meta-model.tflite")
    birdnet.location_model_path.write_bytes(content)
    with pytest.raises(InputError, match=r"meta-model\.tflite: not BirdNET"):
        BirdNetLabeller(birdnet, ALBERTA, None)


@pytest.mark.parametrize(
    ("month", "day", "expected"), [(1, 1, 0), (1, 7, 0), (1, 8, 1), (1, 31, 3), (2, 1, 4), (12, 31, 47)]
)
def test_each_month_has_four_weeks(month, day, expected):
    assert compute_week_index(date(2027, month, day)) == expected
