"""Tell apart the computers that publish under one station id.

A cloned card copies the config, the store and /etc/machine-id, so only the board's serial number differs.
"""

import hashlib
import os
import uuid
from pathlib import Path

BOARD_SERIAL_PATH = Path("/sys/firmware/devicetree/base/serial-number")
MACHINE_ID_PATH = Path("/etc/machine-id")
ID_HEX_DIGITS = 8
STORE_HEX_DIGITS = 12


def suggest_station_id() -> str:
    """Return an id that depends only on the board, or a random one on a computer without a serial number."""
    serial = _read_identifier(BOARD_SERIAL_PATH) or uuid.uuid4().bytes
    return f"station-{hashlib.sha256(serial).hexdigest()[:ID_HEX_DIGITS]}"


def compute_installation_id(directory: Path) -> str:
    """Return an id of this computer and a storage directory. A restore or a new card does not change it."""
    computer_id = _read_identifier(BOARD_SERIAL_PATH) or _read_identifier(MACHINE_ID_PATH)
    return hashlib.sha256(computer_id + os.fsencode(directory.resolve())).hexdigest()[:ID_HEX_DIGITS]


def create_store_id(installation_id: str) -> str:
    """Return a new id for a store. It is part of each serial, so every message names its installation."""
    return installation_id + uuid.uuid4().hex[:STORE_HEX_DIGITS]


def get_installation_id(store_id: str) -> str:
    """Return the installation of a store. One of version 0.1 names none, and counts as its own."""
    return store_id[:-STORE_HEX_DIGITS] or store_id


def _read_identifier(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""
