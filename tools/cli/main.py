"""The entry point of `station-tools`."""

from collections.abc import Sequence

from station.cli.application import Application

COMMAND_PATHS = {
    "demo": "station_tools.cli.live:run_demo",
    "plan": "station_tools.cli.arrays:plan_array",
    "survey": "station_tools.cli.arrays:survey_array",
    "fit": "station_tools.cli.synthesis:fit_theme",
    "synthesize": "station_tools.cli.synthesis:synthesize_theme",
    "train": "station_tools.cli.training:train_group",
    "review": "station_tools.cli.live:review_store",
    "report": "station_tools.cli.reporting:write_report",
    "validate": "station_tools.cli.reporting:validate_dataset",
    "watch": "station_tools.cli.live:watch_stations",
    "archive": "station_tools.cli.aggregation:analyze_archive",
    "collect": "station_tools.cli.aggregation:collect_stations",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit."""
    description = "Plan arrays, synthesize songs, train models, and review, report and aggregate results."
    Application("station-tools", description, COMMAND_PATHS).run(arguments)
