"""The options --from, --until and --time-zone of the commands for results."""

import re
from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING

import click

from station.cli.options import TIME_ZONE, F
from station.core.errors import InputError
from station.core.timestamps import infer_date_order, parse_timestamp

if TYPE_CHECKING:
    from station.results.dataset import EventDataset
    from station.results.season import SeasonResults

TIME_OF_DAY = re.compile(r"\d:\d\d|\dT\d")


def add_period_options(command: F) -> F:
    """Add --from, --until and --time-zone."""
    start = click.option("--from", "start_text", metavar="DATE", help="The first day, or a time.")
    end = click.option(
        "--until", "end_text", metavar="DATE", help="The last day, or the time at which to stop."
    )
    time_zone = click.option(
        "--time-zone",
        type=TIME_ZONE,
        metavar="ZONE",
        help="In which days begin.  [default: audio.time_zone, or by the site's longitude, or UTC]",
    )
    return start(end(time_zone(command)))


def parse_period(
    dataset: "EventDataset",
    season: "SeasonResults",
    start_text: str | None,
    end_text: str | None,
    time_zone: tzinfo | None,
) -> tuple[datetime | None, datetime | None]:
    """Return the start and the exclusive end. An end without a time of day includes that day."""
    from station.results.site_summary import summarize_sites

    if not (start_text or end_text):
        return None, None
    zones = {summary.time_zone for summary in summarize_sites(dataset, season, time_zone)}
    zone = zones.pop() if len(zones) == 1 else time_zone
    date_order = infer_date_order(filter(None, (start_text, end_text)))

    def parse_option(option: str, text: str | None) -> datetime | None:
        try:
            return parse_timestamp(text, zone, date_order) if text else None
        except ValueError as error:
            raise InputError(f"{option} {text}: {error}") from None

    start = parse_option("--from", start_text)
    end = parse_option("--until", end_text)
    if end and end_text and not TIME_OF_DAY.search(end_text):
        end += timedelta(days=1)
    if start and end and start >= end:
        raise InputError(f"--until {end_text}: is not after --from {start_text}; exchange them")
    return start, end
