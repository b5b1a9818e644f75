"""Score detected intervals against a clip's annotations, on frames of 0.1 s."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from benchmarks.common.annotations import MAX_GAP_S, Clip, Interval
from benchmarks.common.scoring import compute_iou, compute_mean
from station.core.arrays import BoolArray

FRAME_S = 0.1
MIN_FOUND_FRACTION = 0.5
MIN_MATCHED_IOU = 0.5


def mark_frames(intervals: list[Interval], duration_s: float) -> BoolArray:
    """Return which frames the intervals cover, once gaps under MAX_GAP_S are closed."""
    is_covered = np.zeros(math.ceil(duration_s / FRAME_S), bool)
    for start_s, end_s in intervals:
        is_covered[max(0, int(start_s / FRAME_S)) : max(0, math.ceil(end_s / FRAME_S))] = True
    gap_count = round(MAX_GAP_S / FRAME_S)
    return np.asarray(
        ndimage.binary_closing(np.pad(is_covered, gap_count), np.ones(gap_count))[gap_count:-gap_count]
    )


def score_clips(results: Iterable[tuple[Clip, float, list[Interval]]]) -> dict[str, float]:
    """Return the scores of clips, each given with its duration and its detections.

    A song is a run of annotated bird sounds. It is found if detections cover half of it, and matched if one
    has an intersection over union of 0.5 with it. A clip with only sounds of kind `ignore` is not counted.
    """
    flags = defaultdict(list)
    for clip, duration_s, detections in results:
        is_bird = mark_frames(clip.list_intervals("bird"), duration_s)
        is_detected = mark_frames(detections, duration_s)
        for (frames,) in ndimage.find_objects(ndimage.label(is_bird)[0]):
            song = (frames.start * FRAME_S, frames.stop * FRAME_S)
            flags["songs_found"].append(bool(is_detected[frames].mean() >= MIN_FOUND_FRACTION))
            flags["songs_matched"].append(
                any(compute_iou(song, interval) >= MIN_MATCHED_IOU for interval in detections)
            )
        if is_bird.any():
            flags["bird_clips_detected"].append(bool(detections))
        elif not clip.list_intervals("ignore"):
            flags["other_clips_detected"].append(bool(detections))
    counts = {
        "songs": len(flags.get("songs_found", [])),
        "other_clips": len(flags.get("other_clips_detected", [])),
    }
    return counts | {name: compute_mean(values) for name, values in flags.items()}
