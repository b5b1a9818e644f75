"""The files of a storage directory."""

from pathlib import Path

from station.core.constants import LIBRARY_DIRECTORY_NAME
from station.identification.library import LIBRARY_FILENAME

STORE_FILENAME = "songs.sqlite"
CLIPS_FILENAME = "clips.sqlite"
RESULTS_FILENAME = "results.sqlite"
CORRECTIONS_FILENAME = "corrections.csv"
SAMPLES_DIRECTORY_NAME = "validation"  # holds the validation samples of station-tools review
STAGING_DIRECTORY_NAME = "staging"  # holds analysed recordings until they are committed


def get_library_path(directory: Path) -> Path:
    """Return the path of the library's database in a storage directory."""
    return directory / LIBRARY_DIRECTORY_NAME / LIBRARY_FILENAME


def list_database_paths(directory: Path) -> list[Path]:
    """Return every database. Copied in this order, each clip and each correction has its song."""
    return [
        directory / CLIPS_FILENAME,
        directory / RESULTS_FILENAME,
        get_library_path(directory),
        directory / STORE_FILENAME,
    ]
