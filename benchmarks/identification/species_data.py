"""The recordings of the species benchmarks, as songs by species and recording."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable

from benchmarks.common.annotations import NIPS4B_PART, list_clips, merge_intervals
from benchmarks.common.options import Options
from benchmarks.common.songs import EUROPEAN_SPECIES
from station.audio.files import read_song
from station.core.arrays import FloatArray

Species = list[list[FloatArray]]  # the waveforms of each recording

XENO_CANTO_PART = "bird-sound-game"
MIN_XENO_CANTO_NUMBER = 170_000  # the European species' recordings have lower numbers
SONG_TYPES = ("song", "duet")
NON_VOCAL_TYPES = ("drum", "wing sound")
MAX_SONGS_PER_CLIP = 3  # the longest, of NIPS4Bplus


def read_european_species(options: Options) -> list[Species]:
    """Return the European species. A file is named RECORDING_N.flac."""
    paths = EUROPEAN_SPECIES.list_paths(options)
    return _group_songs(
        ((path.parent.name, path.stem.split("_")[0], read_song(path)) for path in paths), options
    )


def read_xeno_canto_species(options: Options, kind: str, *, is_held_out: bool) -> list[Species]:
    """Return the clips of one `kind`, song or call. A third of the species were held out from tuning."""
    (index_path,) = options.list_data(XENO_CANTO_PART, "data/clips.json")
    clips = [
        clip
        for clip in json.loads(index_path.read_text())
        if clip["source"] == "xenocanto"
        and int(clip["source_id"].removeprefix("XC")) >= MIN_XENO_CANTO_NUMBER
        and clip["vocalization_type"] not in NON_VOCAL_TYPES
        and (clip["vocalization_type"] in SONG_TYPES) == (kind == "song")
        and (zlib.crc32(clip["species_code"].encode()) % 3 == 0) == is_held_out
    ]
    return _group_songs(
        (
            (clip["species_code"], clip["source_id"], read_song(index_path.parents[1] / clip["file_path"]))
            for clip in clips
        ),
        options,
    )


def read_nips4b_species(options: Options, suffix: str, *, is_single_species: bool = False) -> list[Species]:
    """Return the classes whose label ends in `suffix`, optionally from the clips of a single species."""
    songs = []
    for clip in list_clips(options, NIPS4B_PART):
        intervals_by_label = clip.group_bird_intervals()
        if is_single_species and len({label.split("_")[0] for label in intervals_by_label}) > 1:
            continue
        for label, intervals in intervals_by_label.items():
            if label.endswith(suffix):
                longest = sorted(merge_intervals(intervals), key=lambda song: song[0] - song[1])[
                    :MAX_SONGS_PER_CLIP
                ]
                songs += [(label, clip.path.stem, waveform) for waveform in clip.read_excerpts(longest)]
    return _group_songs(songs, options)


def _group_songs(songs: Iterable[tuple[str, str, FloatArray]], options: Options) -> list[Species]:
    """Group (species, recording, waveform), and omit the species with one recording."""
    groups: dict[str, dict[str, list[FloatArray]]] = defaultdict(lambda: defaultdict(list))
    for species, recording, waveform in sorted(songs, key=lambda song: song[:2]):
        groups[species][recording].append(waveform)
    all_species = [list(recordings.values()) for recordings in groups.values() if len(recordings) > 1]
    return all_species[: options.select_size(None, 4)]
