"""Run the other localizers on the true interval of each song."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.common.options import Options
from benchmarks.common.scoring import TrueSong, score_errors
from benchmarks.measure import print_result
from benchmarks.peers.localizers import PRE_ROLL_S, load_localizers
from benchmarks.rendering.signals import read_channels
from station.config.schema import Config
from station.core.constants import SAMPLE_RATE_HZ
from station.localization.geometry import compute_speed_of_sound

POST_ROLL_S = 0.2


class PeerRuns:
    """Pools each peer's errors and processor time over recordings. Under --no-peers, it has none."""

    def __init__(self, options: Options) -> None:
        self._localizers = load_localizers() if options.includes_peers else {}
        self._errors_m: dict[str, list[float]] = defaultdict(list)
        self._cpu_s: dict[str, float] = defaultdict(float)

    def localize_songs(self, paths: list[Path], config: Config, songs: Sequence[TrueSong]) -> None:
        """Localize the songs of a recording, whose channels are those of `paths` in order."""
        if not self._localizers:
            return
        channels = [channel for path in paths for channel in read_channels(path).T]
        microphones_m = np.array(config.array.microphones)
        speed_of_sound_m_s = compute_speed_of_sound(config.array.temperature_c)
        for song in songs:
            start = max(0, int((song.start_s - PRE_ROLL_S) * SAMPLE_RATE_HZ))
            stop = int((song.end_s + POST_ROLL_S) * SAMPLE_RATE_HZ)
            clip = np.array([channel[start:stop] for channel in channels], np.float32)
            for method, localize_clip in self._localizers.items():
                start_cpu_s = time.process_time()
                position_m = localize_clip(clip, microphones_m, speed_of_sound_m_s)
                self._cpu_s[method] += time.process_time() - start_cpu_s
                error_m = math.dist(position_m, (song.x, song.y))
                self._errors_m[method].append(math.inf if math.isnan(error_m) else error_m)

    def print_scores(self, tolerance_m: int, **labels: str) -> None:
        """Print a result per peer."""
        for method, errors_m in self._errors_m.items():
            song_ms = 1000 * self._cpu_s[method] / len(errors_m)
            print_result(method, **labels, **score_errors(errors_m, tolerance_m), song_ms=song_ms)
