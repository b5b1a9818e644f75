"""Run benchmarks, which print JSON Lines. benchmarks/README.md describes each one, and the data."""

import argparse
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.common.options import Options
from station.core.errors import InputError

DIRECTORY = Path(__file__).parent
INPUT_ERROR_EXIT_CODE = 2
# The module of each benchmark, whose function `run_benchmark` takes the options.
MODULES = {
    "clips": "detection.clips",
    "noise": "detection.noise",
    "speech": "detection.speech",
    "arrays": "localization.arrays",
    "scenes": "localization.scenes",
    "grid": "localization.grid",
    "configs": "localization.configs",
    "themes": "identification.themes",
    "individuals": "identification.individuals",
    "calls": "identification.calls",
    "reclustering": "identification.reclustering",
    "encoders": "identification.encoders",
    "species": "identification.species",
    "species-calibration": "identification.species_calibration",
    "species-paper": "identification.species_paper",
    "classifier": "synthesis.classifier",
    "surrogates": "synthesis.surrogates",
    "fitting": "synthesis.fitting",
    "ovenbirds": "census.ovenbirds",
    "territories": "census.territories",
    "seasons": "census.seasons",
    "daemon": "cost.daemon",
    "analyze": "cost.analyze",
    "storage": "cost.storage",
}
SCRIPTS = ("scale", "review")  # these use no data, and have arguments of their own


def parse_arguments() -> argparse.Namespace:
    """Return the command line's arguments."""
    names = [*MODULES, *SCRIPTS, "all"]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="+", choices=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--data", type=Path, metavar="DIRECTORY", help="the recordings")
    parser.add_argument(
        "--cache",
        type=Path,
        default=DIRECTORY.parent / "build/benchmarks",
        metavar="DIRECTORY",
        help="where rendered audio is kept between runs (default: build/benchmarks)",
    )
    parser.add_argument("--quick", action="store_true", help="use a small input, to check that it runs")
    parser.add_argument("--no-peers", action="store_true", help="omit the other methods' accuracy")
    return parser.parse_args()


def run_in_process(name: str, options: Options) -> int:
    """Run one benchmark, and return the exit code."""
    print(json.dumps({"benchmark": name}), flush=True)
    if name in SCRIPTS:
        return subprocess.call([sys.executable, DIRECTORY / f"{name}.py"])
    sys.path.append(str(DIRECTORY.parent / "tests"))  # for the package `support`
    try:
        importlib.import_module(f"benchmarks.{MODULES[name]}").run_benchmark(options)
    except InputError as error:
        print(error, file=sys.stderr)
        return INPUT_ERROR_EXIT_CODE
    return 0


def main() -> int:
    """Run each benchmark in a process of its own, since some fork, load Keras or measure their memory."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy is imported
    arguments = parse_arguments()
    names = [*MODULES, *SCRIPTS] if "all" in arguments.names else arguments.names
    options = Options(
        data_directory=arguments.data and arguments.data.resolve(),
        cache_directory=arguments.cache.resolve(),
        is_quick=arguments.quick,
        includes_peers=not arguments.no_peers,
    )
    if len(names) == 1:
        return run_in_process(names[0], options)
    command = [sys.executable, "-m", "benchmarks", *options.to_arguments()]
    return max(abs(subprocess.call([*command, name])) for name in names)


if __name__ == "__main__":
    sys.exit(main())
