"""Download BirdNET from its authors. Its licence does not allow shipping it."""

import hashlib
import http.client
import tempfile
import urllib.request
import zipfile
from pathlib import Path
from typing import IO

from station.core.errors import InputError
from station.core.outputs import check_outputs, write_output
from station.core.progress import report_progress
from station.identification.birdnet import (
    LABELS_FILENAME,
    LOCATION_MODEL_FILENAME,
    LOCATION_MODEL_SHA256S,
    MODEL_FILENAME,
    MODEL_SHA256,
)

DEFAULT_URL = "https://zenodo.org/records/15050749/files/BirdNET_v2.4_tflite.zip"
LICENCE_NOTICE = """BirdNET 2.4 is by Stefan Kahl, Connor M. Wood, Maximilian Eibl and Holger Klinck.
Its licence is CC BY-NC-SA 4.0: credit them, use it non-commercially only, and share alike.
https://creativecommons.org/licenses/by-nc-sa/4.0/"""
MAX_BYTES = 200_000_000
CHUNK_BYTES = 2**16
TIMEOUT_S = 60


def download_birdnet(url: str, directory: Path) -> Path:
    """Return the model's path. Nothing is written into `directory` unless both models' hashes match."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=directory) as download:
        try:
            _download_file(url, download)
            with zipfile.ZipFile(download) as archive:
                contents = {
                    directory / name: archive.open(name).read(MAX_BYTES)
                    for name in (LABELS_FILENAME, LOCATION_MODEL_FILENAME, MODEL_FILENAME)
                }
        except (OSError, ValueError, KeyError, http.client.HTTPException, zipfile.BadZipFile) as error:
            raise InputError(f"{url}: {error}; check the connection and try again") from None
    for name, digests in (
        (MODEL_FILENAME, [MODEL_SHA256]),
        (LOCATION_MODEL_FILENAME, LOCATION_MODEL_SHA256S),
    ):
        if hashlib.sha256(contents[directory / name]).hexdigest() not in digests:
            raise InputError(f"{url}: its {name} is not BirdNET 2.4's (the hash differs); nothing was saved")
    changed_paths = [
        path for path, content in contents.items() if not (path.is_file() and path.read_bytes() == content)
    ]
    for path in changed_paths:
        path.parent.mkdir(exist_ok=True)
    check_outputs(changed_paths)
    for path in changed_paths:
        with write_output(path) as temporary_path:
            temporary_path.write_bytes(contents[path])
    return directory / MODEL_FILENAME


def _download_file(url: str, file: IO[bytes]) -> None:
    with urllib.request.urlopen(url, timeout=TIMEOUT_S) as response:
        total_bytes = int(response.headers.get("Content-Length", 0)) or None
        with report_progress("Downloading", total_bytes) as advance:
            for chunk in iter(lambda: response.read(CHUNK_BYTES), b""):
                advance(file.write(chunk))
                if file.tell() > MAX_BYTES:
                    return
