"""The entry point of `station`."""

from collections.abc import Sequence

from station.cli.application import Application

COMMAND_PATHS = {
    "run": "station.cli.run:run_daemon",
    "analyze": "station.cli.analyze:analyze_recording",
    "calibrate": "station.cli.calibration:calibrate_array",
    "enroll": "station.cli.identification:enroll_examples",
    "identify": "station.cli.identification:identify_files",
    "library": "station.cli.library:library_group",
    "fetch-birdnet": "station.cli.identification:fetch_birdnet",
    "census": "station.cli.results:print_census",
    "sites": "station.cli.results:print_sites",
    "correct": "station.cli.corrections:correct_songs",
    "corrections": "station.cli.corrections:corrections_group",
    "export": "station.cli.export:export_dataset",
    "reprocess": "station.cli.results:reprocess_dataset",
    "doctor": "station.cli.maintenance:check_station",
    "backup": "station.cli.maintenance:back_up_storage",
    "salvage": "station.cli.maintenance:salvage_storage",
    "clock": "station.cli.maintenance:set_clock",
    "schema": "station.cli.maintenance:print_schema",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit."""
    description = "Detect, localize and identify bird songs with a microphone array."
    Application("station", description, COMMAND_PATHS).run(arguments)
