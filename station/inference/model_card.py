"""Model cards: the kind and provenance of a TFLite model, stored in its file.

The card is `card.json` in a zip archive after the flatbuffer, where TFLite stores associated files.
"""

import io
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from station.core.arrays import FloatArray
from station.core.errors import InputError

FORMAT_VERSION = 1
CARD_FILENAME = "card.json"
WEIGHTS_PREFIX = "weights/"
MAX_MODEL_BYTES = 200_000_000
MAX_CARD_BYTES = 10_000_000

_PACKAGE_MODEL_DIRECTORY = Path(__file__).parents[1] / "models"
_CHECKOUT_MODEL_DIRECTORY = Path(__file__).parents[2] / "models"
SHIPPED_MODEL_DIRECTORY = (
    _PACKAGE_MODEL_DIRECTORY if _PACKAGE_MODEL_DIRECTORY.is_dir() else _CHECKOUT_MODEL_DIRECTORY
)


def attach_model_card(flatbuffer: bytes, card: dict[str, Any], weights: Sequence[FloatArray] = ()) -> bytes:
    """Return the flatbuffer with the card appended, and with `weights` if the model can be fine-tuned."""
    buffer = io.BytesIO(flatbuffer)
    with zipfile.ZipFile(buffer, "a") as archive:
        card_json = json.dumps({"format": FORMAT_VERSION, **card}, indent=1)
        archive.writestr(zipfile.ZipInfo(CARD_FILENAME), card_json)
        for index, tensor in enumerate(weights):
            with archive.open(zipfile.ZipInfo(f"{WEIGHTS_PREFIX}{index}.npy"), "w") as file:
                np.save(file, tensor)
    return buffer.getvalue()


def read_flatbuffer(path: Path) -> bytes:
    """Return the model without its card and weights, which an interpreter would keep in memory."""
    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        return file.read(archive.getinfo(CARD_FILENAME).header_offset)


def read_weights(path: Path) -> list[FloatArray]:
    """Return the weights that `attach_model_card` stored, in their original order."""
    with zipfile.ZipFile(path) as archive:
        return [np.load(archive.open(name)) for name in archive.namelist() if name.startswith(WEIGHTS_PREFIX)]


def read_model_card(path: Path, expected_kind: str) -> dict[str, Any]:
    """Return a model's card. Raise InputError unless it has `expected_kind` and a supported format."""
    remedy = f"create one with station-tools train {expected_kind}"
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise InputError(f"{path}: over {MAX_MODEL_BYTES // 10**6} MB; {remedy}")
    try:
        with zipfile.ZipFile(path) as archive, archive.open(CARD_FILENAME) as file:
            card: dict[str, Any] = json.loads(file.read(MAX_CARD_BYTES))
        format_version = card["format"]
        kind = card["kind"]
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError):
        raise InputError(f"{path}: not a Chingolo model; {remedy}") from None
    if kind != expected_kind:
        raise InputError(f"{path}: a {kind} model, where a {expected_kind} model is needed; {remedy}")
    if format_version != FORMAT_VERSION:
        raise InputError(f"{path}: model format {format_version} is from a newer Chingolo; upgrade Chingolo")
    return card
