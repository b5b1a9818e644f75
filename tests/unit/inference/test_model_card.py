"""Writing and validating the cards of TFLite models."""

import numpy as np
import pytest

from station.core.errors import InputError
from station.inference import model_card
from station.inference.model_card import (
    SHIPPED_MODEL_DIRECTORY,
    attach_model_card,
    read_flatbuffer,
    read_model_card,
    read_weights,
)

FLATBUFFER = b"\x1c\0\0\0TFL3 flatbuffer"


def write_model(directory, content):
    path = directory / "model.tflite"
    path.write_bytes(content)
    return path


def test_the_card_and_the_weights_round_trip_after_the_flatbuffer(tmp_path):
    weights = [np.full((2, 3), index, np.float32) for index in range(12)]  # "10.npy" sorts before "2.npy"
    path = write_model(tmp_path, attach_model_card(FLATBUFFER, {"kind": "encoder", "seed": 7}, weights))
    assert read_flatbuffer(path) == FLATBUFFER
    assert read_model_card(path, "encoder") == {"format": 1, "kind": "encoder", "seed": 7}
    np.testing.assert_array_equal(read_weights(path), weights)


@pytest.mark.parametrize(
    ("card", "message"),
    [
        (None, "not a Chingolo model"),
        ({}, "not a Chingolo model"),
        ({"kind": "localizer"}, "a localizer model, where a themes model is needed"),
        ({"kind": "themes", "format": 2}, "model format 2 is from a newer Chingolo"),
    ],
)
def test_an_unusable_model_is_rejected(tmp_path, card, message):
    path = write_model(tmp_path, FLATBUFFER if card is None else attach_model_card(FLATBUFFER, card))
    with pytest.raises(InputError, match=f"model.tflite: {message}"):
        read_model_card(path, "themes")


def test_an_oversized_model_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(model_card, "MAX_MODEL_BYTES", 1_000_000)
    with pytest.raises(InputError, match="over 1 MB"):
        read_model_card(write_model(tmp_path, bytes(1_000_001)), "encoder")


def test_the_shipped_encoder_has_a_valid_card():
    assert read_model_card(SHIPPED_MODEL_DIRECTORY / "encoder.tflite", "encoder")["format"] == 1
