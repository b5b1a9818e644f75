"""The audio and the library on which costs are measured."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import yaml

import station
from benchmarks.common.options import Options
from benchmarks.common.scene_sets import SCENE_SETS
from benchmarks.common.scoring import TrueSong
from benchmarks.common.songs import EUROPEAN_SPECIES
from benchmarks.rendering.field_clips import LEAD_IN_S, TAIL_S, spread_over_array
from benchmarks.rendering.scenes import load_scene
from benchmarks.rendering.signals import SQUARE_M, generate_background, read_waveform
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ

THEME_COUNT = 50
SILENCE_S = 60


@dataclass(frozen=True, kw_only=True)
class Workload:
    """Four channels, which are repeated to the duration of a run."""

    audio: FloatArray
    array: dict[str, Any]  # the section of the config
    songs: list[TrueSong]  # of one repetition; empty where their positions are unknown

    def repeat_audio(self, duration_s: float) -> FloatArray:
        """Return the audio, repeated or cut."""
        return np.resize(self.audio, (int(duration_s * SAMPLE_RATE_HZ), self.audio.shape[1]))


def load_workload(name: str, options: Options) -> Workload:
    """Return "silence", "real chorus", or the first scene of a habitat."""
    if name == "silence":
        audio = generate_background(SILENCE_S * SAMPLE_RATE_HZ, np.random.default_rng(1))
    elif name == "real chorus":
        (path,) = options.list_data("annotated/chorus", "*.flac")
        audio = spread_over_array(read_waveform(path), np.random.default_rng(1))
        audio = audio[LEAD_IN_S * SAMPLE_RATE_HZ : -TAIL_S * SAMPLE_RATE_HZ] / max(1, np.abs(audio).max())
    else:
        scene = load_scene(SCENE_SETS[name][0], options)
        return Workload(
            audio=soundfile.read(scene.audio_path, dtype="float32")[0],
            array=yaml.safe_load(scene.config_path.read_text())["array"],
            songs=scene.songs,
        )
    return Workload(audio=audio.astype(np.float32), array={"microphones": SQUARE_M.tolist()}, songs=[])


def create_library(directory: Path, options: Options) -> Path:
    """Enroll every second European song as a theme, up to THEME_COUNT, and return `directory`."""
    directory.parent.mkdir(exist_ok=True)
    paths = EUROPEAN_SPECIES.list_paths(options)[: 2 * THEME_COUNT : 2]
    with station.open_library(directory, create=True) as library:
        station.enroll_examples(library, {f"theme {index}": [path] for index, path in enumerate(paths)})
    return directory
