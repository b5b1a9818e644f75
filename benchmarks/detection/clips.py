"""Detection on real, annotated clips, beside BirdNET.

Each clip is analysed alone (mono), and spread over the 14 m square (array). Where only one species is
annotated, as for the Chingolos, only the songs' figures have a meaning.
"""

from collections import defaultdict
from functools import partial
from pathlib import Path

import soundfile

import station
from benchmarks.common.annotations import NIPS4B_PART, Clip, Interval, list_clips
from benchmarks.common.options import Options
from benchmarks.detection.scoring import score_clips
from benchmarks.measure import print_result
from benchmarks.peers.birdnet import BirdNetDetector
from benchmarks.rendering.field_clips import LEAD_IN_S, write_field_clips
from benchmarks.rendering.signals import SQUARE_CONFIG, read_waveform

PARTS = {
    "NIPS4Bplus": NIPS4B_PART,
    "not-birds": "annotated/not-birds",
    "labelled Chingolos": "annotated/chingolo",
}
PARTLY_HELD_OUT = ("NIPS4Bplus", "not-birds")  # every second clip was held out from tuning


def detect_songs(clips: list[Clip], directory: Path, config: station.Config | None) -> list[list[Interval]]:
    """Return the events of each clip that `write_field_clips` has written, in the clip's own time."""
    intervals = defaultdict(list)
    for event in station.analyze_recording(directory, config):
        name = Path(str(event.recording)).relative_to(directory).parts[0]
        intervals[name].append((event.start_s - LEAD_IN_S, event.end_s - LEAD_IN_S))
    return [intervals[clip.path.stem] for clip in clips]


def run_benchmark(options: Options) -> None:
    """Print the scores of each method on each set of clips."""
    clip_sets = {
        name: list_clips(options, part)[: options.select_size(None, 2)] for name, part in PARTS.items()
    }
    for name, clips in clip_sets.items():
        paths = [clip.path for clip in clips]
        directory = options.render_cached(
            f"{Path(PARTS[name]).name}-{len(clips)}", partial(write_field_clips, paths)
        )
        detections = {
            "Chingolo, array": detect_songs(clips, directory / "array", SQUARE_CONFIG),
            "Chingolo, mono": detect_songs(clips, directory / "mono", None),
        }
        if options.includes_peers:
            birdnet = BirdNetDetector()
            detections["BirdNET"] = [birdnet.detect_birds(read_waveform(path)) for path in paths]
        durations_s = [soundfile.info(path).duration for path in paths]
        for method, intervals in detections.items():
            results = list(zip(clips, durations_s, intervals, strict=True))
            print_result(method, clips=name, **score_clips(results))
            if name in PARTLY_HELD_OUT:
                print_result(method, clips=f"{name}, held out", **score_clips(results[1::2]))
