"""Which bird of a scene sings which song, and where."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.common.songs import group_by_directory
from station.core.arrays import FloatArray

SCATTER_RADIUS_M = 20
PERCH_COUNT = 6
PERCH_JITTER_M = 0.25


@dataclass(frozen=True, kw_only=True)
class Source:
    """One song of a scene."""

    path: Path
    position_m: FloatArray
    bird: str


def draw_scattered_sources(paths: list[Path], count: int, rng: np.random.Generator) -> list[Source]:
    """Return songs from anywhere within SCATTER_RADIUS_M, each by another bird."""
    ranges_m = SCATTER_RADIUS_M * np.sqrt(rng.random(count))
    bearings = rng.uniform(0, 2 * np.pi, count)
    positions_m = _convert_to_cartesian(ranges_m, bearings, rng.uniform(0.5, 6, count))
    return [
        Source(path=paths[rng.integers(len(paths))], position_m=position_m, bird=f"bird{index}")
        for index, position_m in enumerate(positions_m)
    ]


def draw_resident_sources(paths: list[Path], count: int, rng: np.random.Generator) -> list[Source]:
    """Return at least `count` songs of five birds, which neither themes nor positions alone separate.

    One has three themes, two share a theme, and one changes its perch. `paths` must hold six themes.
    """
    ordered_themes = group_by_directory(paths)
    themes = [ordered_themes[index] for index in rng.permutation(len(ordered_themes))]
    bearings = rng.uniform(0, 2 * np.pi) + np.arange(PERCH_COUNT) * 2 * np.pi / PERCH_COUNT
    perches_m = _convert_to_cartesian(
        rng.uniform(9, 15, PERCH_COUNT), bearings, rng.uniform(1, 4, PERCH_COUNT)
    )
    sources: list[Source] = []
    round_index = 0
    while len(sources) < count:
        # A round's songs, as (bird, theme index, perch index).
        songs = [
            ("versatile", round_index % 3, 0),
            ("neighbour1", 3, 1),
            ("neighbour2", 3, 4),
            ("mobile", 4, 2 if len(sources) < count / 2 else 3),
            ("plain", 5, 5),
            ("versatile", round_index % 3, 0),
        ]
        for index in rng.permutation(len(songs)):
            bird, theme_index, perch_index = songs[index]
            path = themes[theme_index][rng.integers(len(themes[theme_index]))]
            position_m = perches_m[perch_index] + rng.normal(0, PERCH_JITTER_M, 3)
            sources.append(Source(path=path, position_m=position_m, bird=bird))
        round_index += 1
    return sources


def _convert_to_cartesian(ranges_m: FloatArray, bearings: FloatArray, heights_m: FloatArray) -> FloatArray:
    return np.column_stack([ranges_m * np.cos(bearings), ranges_m * np.sin(bearings), heights_m])
