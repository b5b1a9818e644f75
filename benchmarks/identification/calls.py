"""Individuals from short sounds.

Prints the fraction of sounds whose nearest example is correct, with one example of each individual, for two
stand-ins for calls of known individuals: single Ovenbird syllables, and the calls of NIPS4Bplus, where each
clip is taken for one individual and is told from the other clips of its species.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.common.annotations import NIPS4B_PART, Clip, list_clips
from benchmarks.common.options import Options
from benchmarks.common.songs import BAND_HZ, OVENBIRDS
from benchmarks.measure import print_result
from station.audio.files import read_song
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.identification.encoder import SiameseEncoder
from station.identification.features import SongFeatures
from station.identification.library import Library
from station.identification.theme_matcher import ThemeMatcher

SOUND_COUNT_RANGE = (3, 8)  # per individual
SYLLABLE_SAMPLES = SAMPLE_RATE_HZ // 4
CALL_DURATION_RANGE_S = (0.04, 0.7)
CALL_MARGIN_S = 0.05
TRIAL_COUNT = 3

Group = dict[str, list[FloatArray]]  # the sounds of each individual of one species


def read_syllables(paths: list[Path]) -> list[Group]:
    """Return one group of individuals, each with the strongest 0.25 s of its songs."""
    sounds: Group = defaultdict(list)
    for path in paths:
        if len(sounds[path.parent.name]) < SOUND_COUNT_RANGE[1]:
            waveform = read_song(path)
            energies = np.cumsum(np.diff(waveform) ** 2, dtype=float)
            start = int((energies[SYLLABLE_SAMPLES:] - energies[:-SYLLABLE_SAMPLES]).argmax())
            sounds[path.parent.name].append(waveform[start : start + SYLLABLE_SAMPLES])
    return [sounds]


def read_calls(clips: list[Clip]) -> list[Group]:
    """Return a group of individuals for each species."""
    groups: dict[str, Group] = defaultdict(dict)
    min_duration_s, max_duration_s = CALL_DURATION_RANGE_S
    for clip in clips:
        for label, intervals in clip.group_bird_intervals().items():
            if label.endswith("_call"):
                calls = [
                    (start_s, end_s)
                    for start_s, end_s in intervals
                    if min_duration_s <= end_s - start_s <= max_duration_s
                ]
                groups[label][clip.path.name] = clip.read_excerpts(calls, CALL_MARGIN_S)
    return list(groups.values())


def compute_accuracy(groups: list[Group]) -> float:
    """Enroll each individual's first, second and third sound in turn, and identify the others."""
    encoder = SiameseEncoder()
    results = []
    for group in groups:
        min_count, max_count = SOUND_COUNT_RANGE
        sounds = {name: group[name][:max_count] for name in group if len(group[name]) >= min_count}
        for trial in range(TRIAL_COUNT if len(sounds) > 1 else 0):
            with Library(None) as library:
                library.enroll_examples("theme", [(name, sounds[name][trial]) for name in sounds])
                matcher = ThemeMatcher(library, encoder, BAND_HZ)
                matcher.load_themes(library.list_entries())
                for name, waveforms in sounds.items():
                    for waveform in waveforms[:trial] + waveforms[trial + 1 :]:
                        nearest = matcher.find_nearest_theme(SongFeatures.from_audio(waveform, BAND_HZ))
                        results.append(nearest is not None and nearest.theme.name == name)
    return float(np.mean(results))


def run_benchmark(options: Options) -> None:
    """Print the accuracy on both stand-ins."""
    count = options.select_size(None, 60)
    song_paths = OVENBIRDS.list_paths(options)[:count]
    clips = list_clips(options, NIPS4B_PART)[:count]
    print_result("Ovenbird syllables", closed=compute_accuracy(read_syllables(song_paths)))
    print_result("NIPS4Bplus calls", closed=compute_accuracy(read_calls(clips)))
