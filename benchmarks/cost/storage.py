"""The bytes that a song takes in the store, from `analyze --store` on the open scenes."""

from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

import station
from benchmarks.common.options import Options
from benchmarks.common.scene_sets import SCENE_SETS
from benchmarks.measure import print_result
from benchmarks.rendering.scenes import load_scene
from station.storage.paths import CLIPS_FILENAME, STORE_FILENAME


def run_benchmark(options: Options) -> None:
    """Print each database's size per song. No random minutes are stored."""
    song_count = 0
    with TemporaryDirectory() as store:
        for spec in SCENE_SETS["open"][: options.select_size(None, 1)]:
            scene = load_scene(spec, options)
            config = replace(scene.config, storage=replace(scene.config.storage, minutes_per_day=0))
            song_count += len(list(station.analyze_recording(scene.audio_path, config, store=store)))
        for filename in (STORE_FILENAME, CLIPS_FILENAME):
            print_result(
                filename, songs=song_count, song_kb=Path(store, filename).stat().st_size / song_count / 1000
            )
