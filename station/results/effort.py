"""Listening effort: the time listened in each hour, and the cause of each gap."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

import numpy as np

from station.core.arrays import FloatArray
from station.core.timestamps import format_utc_timestamp
from station.storage.records import Run

HOUR_S = 3600
MAX_IGNORED_GAP_S = 1
UNTRUSTED_CLOCK = "the clock was not trusted"
UNDATED_RECORDING = "the recording has no start time"
EFFORT_COLUMNS = ("station", "hour", "hours_listened", "songs", "gap")


def compute_hourly_effort(runs: Sequence[Run], song_times_s: FloatArray) -> Iterator[dict[str, Any]]:
    """Yield every hour from a station's first run to its last, so that silence can be told from downtime.

    Runs whose clock was not trusted cannot be assigned to an hour, and are summed in a row with none.

    Args:
        song_times_s: Unix times, NaN where the clock was not trusted.
    """
    is_dated = np.isfinite(song_times_s)
    song_counts: Counter[int | None] = Counter((song_times_s[is_dated] // HOUR_S).astype(int).tolist())
    song_counts[None] = int((~is_dated).sum())

    def create_row(hour: int | None, duration_s: float, gap: str | None) -> dict[str, Any]:
        timestamp = None if hour is None else format_utc_timestamp(datetime.fromtimestamp(HOUR_S * hour, UTC))
        cells = (runs[0].station, timestamp, round(duration_s / HOUR_S, 4), song_counts[hour], gap)
        return dict(zip(EFFORT_COLUMNS, cells, strict=True))

    for hour, duration_s, gap in _split_into_hours([run for run in runs if run.clock.trusted]):
        yield create_row(hour, duration_s, gap)
    undated_runs = [run for run in runs if run.seconds and not run.clock.trusted]
    if undated_runs:
        causes = (UNDATED_RECORDING if run.recording else UNTRUSTED_CLOCK for run in undated_runs)
        yield create_row(None, sum(run.seconds for run in undated_runs), " | ".join(dict.fromkeys(causes)))


def clip_runs(runs: Sequence[Run], start: datetime | None, end: datetime | None) -> list[Run]:
    """Return the parts of `runs` within a period. With either limit, untrusted runs are left out."""
    if not (start or end):
        return list(runs)
    clipped = []
    for run in runs:
        run_end = run.time + timedelta(seconds=run.seconds)
        clipped_start = max(run.time, start or run.time).astimezone(UTC)
        duration_s = (min(run_end, end or run_end) - clipped_start).total_seconds()
        if run.clock.trusted and (duration_s > 0 or (duration_s == 0 and not run.seconds)):
            clipped.append(replace(run, time=clipped_start, seconds=duration_s))
    return clipped


def compute_daily_effort(runs: Sequence[Run], time_zone: tzinfo) -> dict[date | None, float]:
    """Return the seconds listened on each day with any. None holds those with an untrusted clock."""
    listened_s = defaultdict[date | None, float](float)
    for run in runs:
        start_s = run.time.timestamp()
        end_s = start_s + run.seconds
        while start_s < end_s:
            day = datetime.fromtimestamp(start_s, time_zone).date()
            midnight_s = datetime.combine(day + timedelta(days=1), time(), time_zone).timestamp()
            listened_s[day if run.clock.trusted else None] += min(end_s, midnight_s) - start_s
            start_s = midnight_s
    return listened_s


def _get_hour(timestamp_s: float) -> int:
    return int(timestamp_s // HOUR_S)


def _split_into_hours(runs: Sequence[Run]) -> Iterator[tuple[int, float, str | None]]:
    """Yield each hour since 1970, its seconds listened, and the causes of its gaps."""
    listened_s = defaultdict[int, float](float)
    stop_causes = defaultdict[int, list[str]](list)
    hours_started_in_run = set[int]()
    for run in runs:
        start_s = run.time.timestamp()
        end_s = start_s + run.seconds
        for hour in range(_get_hour(start_s), _get_hour(end_s) + 1):
            listened_s[hour] += min(end_s, HOUR_S * (hour + 1)) - max(start_s, HOUR_S * hour)
        hours_started_in_run.update(range(math.ceil(start_s / HOUR_S), _get_hour(end_s) + 1))
        stop_causes[_get_hour(end_s)].append(run.ended_by)

    # Live runs overlap only by the error of the clock, but several recorders can record at once.
    max_listened_s = math.inf if any(run.recording for run in runs) else HOUR_S
    carried_causes = ["before the first run"]
    for hour in range(min(listened_s, default=0), max(listened_s, default=-1) + 1):
        causes = ([] if hour in hours_started_in_run else carried_causes) + stop_causes[hour]
        has_gap = listened_s[hour] < HOUR_S - MAX_IGNORED_GAP_S
        yield (
            hour,
            min(max_listened_s, listened_s[hour]),
            " | ".join(dict.fromkeys(causes)) if has_gap else None,
        )
        carried_causes = stop_causes[hour][-1:] or carried_causes
