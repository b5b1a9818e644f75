"""Individuals on the real arrays, from detection to `theme.name`.

Each Ovenbird is enrolled from one song that is in no array recording. A missed song is not named.
"""

from collections import Counter
from tempfile import TemporaryDirectory

import station
from benchmarks.common.options import Options
from benchmarks.common.scoring import match_songs, read_truth
from benchmarks.common.songs import OVENBIRDS, group_by_directory
from benchmarks.localization.arrays import SINGLE_BIRDS_PART, list_cases
from benchmarks.measure import print_result


def run_benchmark(options: Options) -> None:
    """Print how many songs are named right, and how many wrongly."""
    directories_by_name = {directory.name: directory for directory in list_cases(options, SINGLE_BIRDS_PART)}
    examples = {}
    cases = []
    for paths in group_by_directory(OVENBIRDS.list_paths(options)):
        site, bird = paths[0].parts[-3:-1]
        directories = {path: directories_by_name.get(f"{site}_oven_{path.stem}") for path in paths}
        unused_paths = [path for path in paths if not directories[path]]
        if unused_paths:
            examples[bird] = [unused_paths[len(unused_paths) // 2]]
            cases += [(bird, directory) for directory in directories.values() if directory]
    counts = Counter({"named": 0, "misnamed": 0, "unnamed": 0})
    with (
        TemporaryDirectory() as library_directory,
        station.open_library(library_directory, create=True) as library,
    ):
        station.enroll_examples(library, examples)
        for bird, directory in cases:
            config = station.load_config(directory / "config.yaml")
            events = list(station.analyze_recording(directory / "audio", config, library=library))
            (outcome,) = match_songs(read_truth(directory), events)
            name = outcome.event and outcome.event.theme and outcome.event.theme.name
            counts["named" if name == bird else "misnamed" if name else "unnamed"] += 1
    print_result("Chingolo", birds=len(examples), songs=len(cases), **counts)
