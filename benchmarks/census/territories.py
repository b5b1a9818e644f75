"""The census of rendered scenes of five resident birds, with themes learned from an empty library.

exact              the fraction of the scenes whose number of birds is right
agreement          the adjusted Rand index of the true birds and the census; a missed song is a cluster
tracker_agreement  that of the census and each event's own `individual`
theme_purity       the fraction of named songs that are of the commonest true theme of their `theme.name`
"""

import itertools
import math
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

import station
from benchmarks.common.options import Options
from benchmarks.common.scene_sets import RESIDENT_SCENES
from benchmarks.common.scoring import average_scores, compute_agreement, compute_purity, match_songs
from benchmarks.measure import print_result
from benchmarks.rendering.scenes import Scene, load_scene
from station.core.constants import SAMPLE_RATE_HZ

RECORDING_DURATIONS_S = {"whole": math.inf, "cut into recordings of 40 s": 40}
FIRST_START = datetime(2026, 10, 4, 6, tzinfo=UTC)
RECORDING_INTERVAL = timedelta(minutes=10)
CUT_DELAY_S = 1  # after the end of a song


def write_recordings(scene: Scene, min_duration_s: float, output_directory: Path) -> dict[str, float]:
    """Cut the scene in pauses, into files named by their start. Return each one's offset in the scene."""
    offsets_s = [0.0]
    for song, next_song in itertools.pairwise(scene.songs):
        if song.end_s - offsets_s[-1] > min_duration_s and next_song.start_s > song.end_s + CUT_DELAY_S:
            offsets_s.append(song.end_s + CUT_DELAY_S)
    audio, _ = soundfile.read(scene.audio_path, dtype="int16")
    parts = np.split(audio, [int(offset_s * SAMPLE_RATE_HZ) for offset_s in offsets_s[1:]])
    names = [f"{FIRST_START + index * RECORDING_INTERVAL:%Y%m%d_%H%M%S}.wav" for index in range(len(parts))]
    output_directory.mkdir()
    for name, part in zip(names, parts, strict=True):
        soundfile.write(output_directory / name, part, SAMPLE_RATE_HZ)
    return dict(zip(names, offsets_s, strict=True))


def score_scene(scene: Scene, min_duration_s: float) -> dict[str, float]:
    """Analyse and count a scene, and return its figures."""
    with (
        TemporaryDirectory() as directory,
        station.open_library(Path(directory, "library"), create=True) as library,
    ):
        card = Path(directory, "card")
        offsets_s = write_recordings(scene, min_duration_s, card)
        events = list(
            station.analyze_recording(card, scene.config, library=library, learn=True, time_zone=UTC)
        )
        birds = station.count_individuals(events, library=library)

    def shift_event(event: station.SongEvent) -> station.SongEvent:
        offset_s = offsets_s[Path(str(event.recording)).name]
        return replace(event, start_s=event.start_s + offset_s, end_s=event.end_s + offset_s)

    outcomes = match_songs(scene.songs, list(map(shift_event, events)))
    birds_by_song_id = {song_id: bird.individual for bird in birds for song_id in bird.songs}
    true_birds = [song.bird for song in scene.songs]
    true_themes = defaultdict(list)
    for outcome in outcomes:
        if outcome.event and outcome.event.theme and outcome.event.theme.name:
            true_themes[outcome.event.theme.name].append(outcome.song.theme)
    counted_events = [event for event in events if event.position and event.id in birds_by_song_id]
    return {
        "exact": len(birds) == len(set(true_birds)),
        "agreement": compute_agreement(
            true_birds, [outcome.event and birds_by_song_id.get(outcome.event.id) for outcome in outcomes]
        ),
        "tracker_agreement": compute_agreement(
            [birds_by_song_id[event.id] for event in counted_events],
            [event.individual for event in counted_events],
        ),
        "theme_purity": compute_purity(true_themes.values()),
    }


def run_benchmark(options: Options) -> None:
    """Print the mean figures of the scenes, whole and cut."""
    scenes = [load_scene(spec, options) for spec in RESIDENT_SCENES[: options.select_size(None, 1)]]
    for name, duration_s in RECORDING_DURATIONS_S.items():
        print_result(
            name, scenes=len(scenes), **average_scores([score_scene(scene, duration_s) for scene in scenes])
        )
