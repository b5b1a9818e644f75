"""Detection and localization on rendered scenes, beside other localizers.

Chingolo must detect each song, and its `song_ms` is the whole analysis. The peers are given the intervals.
"""

import time

import station
from benchmarks.common.options import Options
from benchmarks.common.scene_sets import SCENE_SETS
from benchmarks.common.scoring import match_songs, score_detection, score_positions
from benchmarks.localization.peer_runs import PeerRuns
from benchmarks.measure import print_result
from benchmarks.rendering.scenes import SceneSpec, load_scene

TOLERANCE_M = 1


def evaluate_scenes(name: str, specs: list[SceneSpec], options: Options) -> None:
    """Print each method's scores, pooled over the scenes."""
    outcomes = []
    event_count = 0
    cpu_s = 0.0
    peers = PeerRuns(options)
    for spec in specs:
        scene = load_scene(spec, options)
        start_cpu_s = time.process_time()
        events = list(station.analyze_recording(scene.audio_path, scene.config))
        cpu_s += time.process_time() - start_cpu_s
        outcomes += match_songs(scene.songs, events)
        event_count += len(events)
        peers.localize_songs([scene.audio_path], scene.config, scene.songs)
    scores = score_detection(outcomes, event_count) | score_positions(outcomes, TOLERANCE_M)
    print_result("Chingolo", scenes=name, **scores, song_ms=1000 * cpu_s / len(outcomes))
    peers.print_scores(TOLERANCE_M, scenes=name)


def run_benchmark(options: Options) -> None:
    """Evaluate each set of scenes."""
    for name, specs in SCENE_SETS.items():
        evaluate_scenes(name, specs[: options.select_size(None, 1)], options)
