"""Time and memory on a usual input and on ten times that: python benchmarks/scale.py [PART...]

Each result has the CPU time and the peak memory at both sizes, and the ratio of the times. A command's time
includes its start-up; a function's does not. A "peer" is another program on the same input.
All audio and songs are synthetic. `fetch-birdnet` is not measured, since the network sets its time.
"""

import argparse
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import scale_audio
import scale_seasons
import scale_services
import scale_tools
from measure import measure_command, print_result

LARGE_FACTOR = 10
FUNCTIONS_PATH = Path(__file__).with_name("scale_functions.py")


@dataclass(frozen=True, kw_only=True)
class Run:
    """One part at one size."""

    directory: Path
    factor: int
    usual_results: dict  # the size and the measurement at factor 1, by name

    def scale(self, usual_count):
        """Return the count for this run."""
        return usual_count * self.factor

    def measure(self, name, size, command, *arguments):
        """Run an installed command, and record and return its measurement."""
        return self.record(name, size, measure_command(command, *arguments))

    def measure_function(self, name, size, *arguments):
        """Run a function of scale_functions.py in a process of its own."""
        measurement = measure_command("python", FUNCTIONS_PATH, name, *arguments)
        self.record(name, size, replace(measurement, cpu_s=float(measurement.output_lines[-1])))

    def record(self, name, size, measurement):
        """Keep the result at the usual size, and print it with that at the large one."""
        if self.factor == 1:
            self.usual_results[name] = size, replace(measurement, output_lines=[])
            return measurement
        usual_size, usual = self.usual_results[name]
        print_result(
            name,
            size=usual_size,
            cpu_s=usual.cpu_s,
            peak_mb=usual.peak_mb,
            large_size=size,
            large_cpu_s=measurement.cpu_s,
            large_peak_mb=measurement.peak_mb,
            ratio=measurement.cpu_s / usual.cpu_s,
        )
        return measurement


# These take a `Run`.
SCALED_PARTS = {
    "recordings": scale_audio.measure_recordings,
    "library": scale_audio.measure_library,
    "reprocess": scale_audio.measure_reprocessing,
    "season": scale_seasons.measure_season,
    "formats": scale_seasons.measure_formats,
    "maintenance": scale_seasons.measure_maintenance,
    "corrections": scale_seasons.measure_corrections,
    "birds": scale_seasons.measure_birds,
    "stations": scale_seasons.measure_stations,
    "broker": scale_services.measure_broker_clients,
    "doctor": scale_services.measure_doctor,
    "arrays": scale_tools.measure_arrays,
    "plan": scale_tools.measure_planning,
    "synthesis": scale_tools.measure_synthesis,
    "demo": scale_tools.measure_demo,
}
# These take a directory, and have one size.
SINGLE_PARTS = {
    "startup": scale_tools.measure_startup,
    "training": scale_tools.measure_training,
    "workers": scale_services.measure_workers,
    "day": scale_services.measure_day,
}


def main(argv):
    """Run the parts that `argv` names, or all."""
    part_names = [*SCALED_PARTS, *SINGLE_PARTS]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[2])
    parser.add_argument("parts", nargs="*", choices=part_names)
    for part in parser.parse_args(argv).parts or part_names:
        usual_results = {}
        for factor in (1, LARGE_FACTOR) if part in SCALED_PARTS else (1,):
            with TemporaryDirectory() as directory:
                if part in SCALED_PARTS:
                    SCALED_PARTS[part](
                        Run(directory=Path(directory), factor=factor, usual_results=usual_results)
                    )
                else:
                    SINGLE_PARTS[part](Path(directory))


if __name__ == "__main__":
    main(sys.argv[1:])
