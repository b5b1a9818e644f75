"""Fixtures and settings for all tests."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from hypothesis import settings

import station
from support.harness import DaemonHarness
from support.scenes import generate_song, record_three_birds, write_audio, write_config

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def config(tmp_path):
    """The path of a config with the surveyed square array."""
    return write_config(tmp_path)


@pytest.fixture
def recording(tmp_path):
    """The path of `record_three_birds` as a WAV file."""
    return write_audio(tmp_path / "field.wav", record_three_birds())


@pytest.fixture
def library(tmp_path):
    """The directory of a library with another rendition of themes 0 and 1, but not theme 2."""
    for number in (0, 1):
        write_audio(tmp_path / f"examples/theme {number}/song.wav", generate_song(number))
    with station.open_library(tmp_path / "library", create=True) as opened_library:
        station.enroll_examples(opened_library, tmp_path / "examples")
    return tmp_path / "library"


@pytest.fixture
def harness():
    """A `DaemonHarness`, in a short path because a Unix socket's name is limited to 108 bytes."""
    record_three_birds()  # cached now, so that a running daemon does not wait for it in digital silence
    with TemporaryDirectory() as directory, DaemonHarness(Path(directory)) as daemon_harness:
        yield daemon_harness
