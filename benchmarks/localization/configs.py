"""The array check, on rendered scenes that are analysed with a wrong config.

alarms             the scenes that end with a diagnosis
identified         those in which it names the right microphones
songs_until_alarm  the median number of events until the first alarm, where each song has its own perch
confidently_wrong  the songs whose error exceeds both 1 m and three times the stated error
"""

import logging
import math

import numpy as np
from msgspec.structs import replace

import station
from benchmarks.common.options import Options
from benchmarks.common.scene_sets import RESIDENT_SCENES, SCENE_SETS
from benchmarks.common.scoring import match_songs
from benchmarks.measure import print_result
from benchmarks.rendering.scenes import SceneSpec, load_scene
from station.localization.geometry import ArrayGeometry
from station.localization.geometry_monitor import GeometryFault, GeometryMonitor
from station.localization.localizer import Localizer

SCENES = [*SCENE_SETS["open"], *SCENE_SETS["woodland"], *SCENE_SETS["chorus"], *RESIDENT_SCENES[:3]]
# Whether two neighbouring cables are swapped, and the displacement of one microphone in metres.
FAULTS = {
    "correct": (False, 0.0),
    "two cables swapped": (True, 0.0),
    "displaced by 2 m": (False, 2.0),
    "displaced by 0.7 m": (False, 0.7),
}
TOLERANCE_M = 1


def replay_array_check(events: list[station.SongEvent], config: station.Config) -> list[GeometryFault | None]:
    """Return the diagnosis after each event. The pipeline only logs it, and revises the events."""
    monitor = GeometryMonitor(Localizer(ArrayGeometry.from_config(config.array), None))
    faults = []
    for index, event in enumerate(events, 1):
        monitor.observe_song(index, event.evidence, event.temperature)
        faults.append(monitor.fault)
    return faults


def corrupt_config(
    config: station.Config, *, is_swapped: bool, displacement_m: float, seed: int
) -> tuple[station.Config, tuple[int, ...]]:
    """Return the config with a fault at a random microphone, and the numbers of the affected microphones."""
    rng = np.random.default_rng(seed)
    microphones_m = np.array(config.array.microphones)
    indices = [int(rng.integers(len(microphones_m)))]
    bearing = rng.uniform(0, 2 * np.pi)
    microphones_m[indices[0], :2] += displacement_m * np.array([np.cos(bearing), np.sin(bearing)])
    if is_swapped:
        indices.append((indices[0] + 1) % len(microphones_m))
        microphones_m[indices] = microphones_m[indices[::-1]]
    array = replace(config.array, microphones=tuple(map(tuple, microphones_m.tolist())))
    return replace(config, array=array), tuple(sorted(index + 1 for index in indices))


def evaluate_fault(name: str, specs: list[SceneSpec], options: Options) -> None:
    """Print the counts of one kind of fault."""
    is_swapped, displacement_m = FAULTS[name]
    outcomes = []
    is_identified = []  # by scene with an alarm
    delays: list[float] = []
    for spec in specs:
        scene = load_scene(spec, options)
        config, numbers = corrupt_config(
            scene.config, is_swapped=is_swapped, displacement_m=displacement_m, seed=spec.seed
        )
        events = list(station.analyze_recording(scene.audio_path, config))
        outcomes += match_songs(scene.songs, events)
        faults = replay_array_check(events, config)
        if faults[-1]:
            is_identified.append(numbers in faults[-1].candidates)
            if not spec.has_residents:
                delays.append(1 + list(map(bool, faults)).index(True))
    print_result(
        name,
        scenes=len(specs),
        alarms=len(is_identified),
        identified=sum(is_identified),
        songs_until_alarm=np.median(delays or [math.nan]),
        songs=len(outcomes),
        located=sum(math.isfinite(outcome.error_m) for outcome in outcomes),
        confidently_wrong=sum(outcome.is_confidently_wrong(TOLERANCE_M) for outcome in outcomes),
    )


def run_benchmark(options: Options) -> None:
    """Evaluate each kind of fault."""
    logging.getLogger("station").setLevel(logging.ERROR)  # the alarms are expected
    for name in FAULTS:
        evaluate_fault(name, SCENES[: options.select_size(None, 1)], options)
