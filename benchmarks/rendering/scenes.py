"""Scenes: real songs on a simulated array, with the truth, and a config with a surveyor's errors."""

import csv
from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path

import numpy as np
import yaml
from scipy import fft

from benchmarks.common.options import Options
from benchmarks.common.scoring import TrueSong, read_truth
from benchmarks.common.songs import CHINGOLOS
from benchmarks.rendering.propagation import HABITATS, Site
from benchmarks.rendering.signals import (
    ARRAYS_M,
    generate_background,
    read_denoised_song,
    scale_to_snr,
    write_audio,
)
from benchmarks.rendering.singers import Source, draw_resident_sources, draw_scattered_sources
from station.config.loader import load_config
from station.config.schema import Config
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ

AUDIO_FILENAME = "scene.wav"
CONFIG_FILENAME = "config.yaml"
MARGIN_S = 3  # of background, before the first pause and after the last song
PAUSE_RANGE_S = (2.5, 4)
OVERLAP_DELAY_RANGE_S = (0.2, 0.9)
MIN_LEVEL_RANGE_M = 8  # a nearer bird is as loud at its source as one at this range
GAIN_DEVIATION_DB = 1.5  # between the channels
DECLARED_ERRORS = {"survey_error_m": 0.01, "temperature_error_c": 1.0}
UNDECLARED_ERRORS = {"survey_error_m": 0.04, "temperature_error_c": 6.0}


@dataclass(frozen=True, kw_only=True)
class SceneSpec:
    """What determines a scene."""

    habitat: str
    seed: int
    array: str = "square14"
    song_count: int = 40
    songs_part: str = "songs"
    has_residents: bool = False
    is_imprecise: bool = False  # the survey and the temperature have larger errors, which the config omits

    @classmethod
    def from_residents(cls, habitat: str, seed: int, array: str) -> "SceneSpec":
        """Return a scene of five resident Chingolos."""
        return cls(
            habitat=habitat,
            seed=seed,
            array=array,
            song_count=60,
            songs_part=CHINGOLOS.part,
            has_residents=True,
        )


@dataclass(frozen=True, kw_only=True)
class Scene:
    """A rendered scene."""

    audio_path: Path
    config_path: Path
    config: Config
    songs: list[TrueSong]


def load_scene(spec: SceneSpec, options: Options) -> Scene:
    """Return a scene, which is rendered unless it is cached. Under --quick, it has six songs."""
    paths = options.list_data(spec.songs_part, "**/*.flac")
    song_count = options.select_size(spec.song_count, 6)
    name = "-".join(map(str, [*astuple(spec), song_count, len(paths)])).replace("/", "-")
    directory = options.render_cached(name, lambda output: _write_scene(spec, paths, song_count, output))
    return Scene(
        audio_path=directory / AUDIO_FILENAME,
        config_path=directory / CONFIG_FILENAME,
        config=load_config(directory / CONFIG_FILENAME),
        songs=read_truth(directory),
    )


def _write_scene(spec: SceneSpec, paths: list[Path], song_count: int, output_directory: Path) -> None:
    rng = np.random.default_rng(spec.seed)
    draw_sources = draw_resident_sources if spec.has_residents else draw_scattered_sources
    sources = draw_sources(paths, song_count, rng)
    site = Site(HABITATS[spec.habitat], ARRAYS_M[spec.array], rng)
    audio, songs = _render_sources(sources, site, rng)
    write_audio(output_directory / AUDIO_FILENAME, audio)

    errors = UNDECLARED_ERRORS if spec.is_imprecise else DECLARED_ERRORS
    surveyed_m = site.microphones_m + rng.normal(0, errors["survey_error_m"], site.microphones_m.shape)
    array = {
        "microphones": surveyed_m.round(3).tolist(),
        "temperature_c": round(site.temperature_c + rng.normal(0, errors["temperature_error_c"]), 1),
        **({} if spec.is_imprecise else errors),
    }
    (output_directory / CONFIG_FILENAME).write_text(yaml.safe_dump({"array": array}))
    with (output_directory / "truth.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, [field.name for field in fields(TrueSong)])
        writer.writeheader()
        writer.writerows(map(asdict, songs))


def _render_sources(
    sources: list[Source], site: Site, rng: np.random.Generator
) -> tuple[FloatArray, list[TrueSong]]:
    sounds = []
    songs = []
    start_s = 0.0
    last_end_s: float = MARGIN_S
    for index, source in enumerate(sources):
        range_m = max(
            MIN_LEVEL_RANGE_M, float(np.linalg.norm(source.position_m - site.microphones_m.mean(axis=0)))
        )
        waveform = range_m * scale_to_snr(
            read_denoised_song(source.path), rng.uniform(*site.habitat.snr_range_db)
        )
        if index % 2 and rng.random() < site.habitat.overlap_probability:
            start_s += rng.uniform(*OVERLAP_DELAY_RANGE_S)
        else:
            start_s = last_end_s + rng.uniform(*PAUSE_RANGE_S)
        duration_s = len(waveform) / SAMPLE_RATE_HZ
        last_end_s = max(last_end_s, start_s + duration_s)
        sounds.append((int(start_s * SAMPLE_RATE_HZ), site.propagate_song(waveform, source.position_m)))
        nearest_m = np.linalg.norm(site.microphones_m - source.position_m, axis=1).min()
        arrival_s = start_s + nearest_m / site.speed_of_sound_m_s
        songs.append(
            TrueSong(
                start_s=arrival_s,
                end_s=arrival_s + duration_s,
                x=source.position_m[0],
                y=source.position_m[1],
                bird=source.bird,
                theme=source.path.parent.name,
            )
        )
    audio = generate_background(
        fft.next_fast_len(int((last_end_s + MARGIN_S) * SAMPLE_RATE_HZ), real=True), rng
    )
    for start, sound in sounds:
        audio[start : start + len(sound)] += sound
    audio *= 10 ** (rng.normal(0, GAIN_DEVIATION_DB, audio.shape[1]) / 20)
    return audio, songs
