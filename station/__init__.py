"""Detect, localize and identify bird songs with a microphone array. docs/python.md describes this API.

The names are imported on first use, because the capture process imports this package and must not load numpy.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from station.api import (
        analyze_audio,
        analyze_recording,
        compute_similarity_matrix,
        correct_songs,
        count_individuals,
        enroll_examples,
        extract_songs,
        flatten_events,
        identify_audio,
        identify_file,
        list_rejected_sounds,
        localize_audio,
        open_library,
        read_events,
        read_song_audio,
        undo_correction,
    )
    from station.config.loader import load_config
    from station.config.schema import Config
    from station.core.constants import SAMPLE_RATE_HZ
    from station.core.errors import InputError
    from station.core.events import Identification, SongEvent
    from station.core.partial_events import PartialSongEvent
    from station.detection.sound_classifier import SoundClass
    from station.identification.library import Library
    from station.localization.result import LocalizationResult, UnlocatedReason
    from station.pipeline.rejections import RejectedSound
    from station.results.individuals import Individual

__all__ = [
    "SAMPLE_RATE_HZ",
    "Config",
    "Identification",
    "Individual",
    "InputError",
    "Library",
    "LocalizationResult",
    "PartialSongEvent",
    "RejectedSound",
    "SongEvent",
    "SoundClass",
    "UnlocatedReason",
    "analyze_audio",
    "analyze_recording",
    "compute_similarity_matrix",
    "correct_songs",
    "count_individuals",
    "enroll_examples",
    "extract_songs",
    "flatten_events",
    "identify_audio",
    "identify_file",
    "list_rejected_sounds",
    "load_config",
    "localize_audio",
    "open_library",
    "read_events",
    "read_song_audio",
    "undo_correction",
]
# The other names are defined in station.api.
_MODULES = {
    "SAMPLE_RATE_HZ": "station.core.constants",
    "Config": "station.config.schema",
    "Identification": "station.core.events",
    "Individual": "station.results.individuals",
    "InputError": "station.core.errors",
    "Library": "station.identification.library",
    "LocalizationResult": "station.localization.result",
    "PartialSongEvent": "station.core.partial_events",
    "RejectedSound": "station.pipeline.rejections",
    "SongEvent": "station.core.events",
    "SoundClass": "station.detection.sound_classifier",
    "UnlocatedReason": "station.localization.result",
    "load_config": "station.config.loader",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES.get(name, "station.api")), name)


def __dir__() -> list[str]:
    return __all__
