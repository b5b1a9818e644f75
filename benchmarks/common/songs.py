"""Real songs, one in each file, in a directory per class."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common.options import Options
from station.audio.files import read_song
from station.core.arrays import FloatArray

BAND_HZ = (1000.0, 10_000.0)


@dataclass(frozen=True, kw_only=True)
class SongSet:
    """A part of the data directory. A class's example is its first file that matches `example_pattern`."""

    name: str
    part: str
    example_pattern: str = "*"

    def list_paths(self, options: Options) -> list[Path]:
        """Return every song."""
        return options.list_data(self.part, "**/*.flac")

    def list_classes(self, options: Options) -> list[list[Path]]:
        """Return the songs of each class that has an example and another song."""
        return [
            paths
            for paths in group_by_directory(self.list_paths(options))
            if len(paths) > 1 and any(path.match(self.example_pattern) for path in paths)
        ]

    def find_example_index(self, paths: list[Path]) -> int:
        """Return the index of the example among one class's songs."""
        return next(index for index, path in enumerate(paths) if path.match(self.example_pattern))


OVENBIRDS = SongSet(name="Ovenbirds", part="individuals/ovenbird")
YELLOWHAMMERS = SongSet(name="Yellowhammers", part="replayed/yellowhammer", example_pattern="speaker_*")
CHINGOLOS = SongSet(name="Chingolos", part="songs/chingolo")
EUROPEAN_SPECIES = SongSet(name="European species", part="songs/european")


@dataclass(frozen=True, kw_only=True)
class OneShotSplit:
    """One example of each class, and the other songs as queries. A label is an index into `examples`."""

    examples: list[FloatArray]
    queries: list[FloatArray]
    labels: list[int]


def group_by_directory(paths: Iterable[Path]) -> list[list[Path]]:
    """Return the paths of each directory, in their order."""
    groups = defaultdict(list)
    for path in paths:
        groups[path.parent].append(path)
    return list(groups.values())


def split_one_shot(songs: SongSet, options: Options, class_count: int | None = None) -> OneShotSplit:
    """Read and split the first `class_count` classes."""
    split = OneShotSplit(examples=[], queries=[], labels=[])
    for label, paths in enumerate(songs.list_classes(options)[:class_count]):
        split.examples.append(read_song(paths.pop(songs.find_example_index(paths))))
        split.queries.extend(map(read_song, paths))
        split.labels.extend([label] * len(paths))
    return split
