"""The options of a run, with access to the data directory and to the cache of rendered audio."""

import shutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from station.core.errors import InputError

T = TypeVar("T")

RENDERING_DIRECTORY = Path(__file__).parents[1] / "rendering"


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the command line gives every benchmark."""

    data_directory: Path | None
    cache_directory: Path
    is_quick: bool = False
    includes_peers: bool = True

    def to_arguments(self) -> list[str]:
        """Return the command-line options that give these values."""
        return [
            f"--cache={self.cache_directory}",
            *([f"--data={self.data_directory}"] if self.data_directory else []),
            *(["--quick"] if self.is_quick else []),
            *([] if self.includes_peers else ["--no-peers"]),
        ]

    def select_size(self, full: T, quick: T) -> T:
        """Return `full`, or `quick` under --quick."""
        return quick if self.is_quick else full

    def list_data(self, part: str, pattern: str) -> list[Path]:
        """Return the sorted paths in a part of the data directory that match the glob `pattern`."""
        if not self.data_directory:
            raise InputError(f"--data: this benchmark needs {part}/; see benchmarks/README.md")
        paths = sorted((self.data_directory / part).glob(pattern))
        if not paths:
            raise InputError(
                f"{self.data_directory / part}: has no {pattern}; "
                "benchmarks/README.md gives its layout and source"
            )
        return paths

    def render_cached(self, name: str, render: Callable[[Path], object]) -> Path:
        """Return the directory that `render` has filled, now or with the same renderer and data directory."""
        sources = [path.read_bytes() for path in sorted(RENDERING_DIRECTORY.glob("*.py"))]
        digest = zlib.crc32(b"".join([*sources, str(self.data_directory).encode()]))
        directory = self.cache_directory / f"{digest:08x}" / name
        if not directory.exists():
            partial_directory = directory.with_name(f"{name}.partial")
            shutil.rmtree(partial_directory, ignore_errors=True)
            partial_directory.mkdir(parents=True)
            render(partial_directory)
            partial_directory.rename(directory)
        return directory
