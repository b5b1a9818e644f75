"""The data of the figures over time, which the modules of the same names in static/ draw."""

import math
from datetime import date, datetime
from typing import Any

import numpy as np

from station.core.arrays import FloatArray, IntArray
from station.results.categorical import MISSING
from station_tools.reporting.site_selection import SiteSelection

BIN_WIDTH_H = 0.5
MARGIN_BIN_COUNT = 1  # beyond the first and the last bin that was listened to
MAX_COLUMN_COUNT = 200  # a longer season has several days in a column
MAX_LANE_COUNT = 24
LANE_BIN_COUNT = 600
MAX_LANE_SPAN_S = 36 * 3600  # a longer selection is shown by day
MIN_LANE_SPAN_S = 30
MIN_EFFORT_H = 1e-6


def create_season_grid(selection: SiteSelection) -> dict[str, Any] | None:
    """Return the songs and the hours listened by date and time of day, or None if nothing has a time."""
    site = selection.site
    calendar = site.calendar
    edges_h = np.arange(-25, 25 + BIN_WIDTH_H, BIN_WIDTH_H)
    effort_h = selection.compute_effort_h(edges_h)
    rows = selection.dated_rows
    bin_indices = ((site.song_hours[rows] - edges_h[0]) / BIN_WIDTH_H).astype(int)
    cell_indices = site.song_days[rows] * effort_h.shape[1] + bin_indices
    counts = np.bincount(cell_indices, minlength=effort_h.size).reshape(effort_h.shape)
    is_used = (counts > 0) | (effort_h > MIN_EFFORT_H)
    if not is_used.any():
        return None
    used_days = np.flatnonzero(is_used.any(axis=1))
    used_bins = np.flatnonzero(is_used.any(axis=0))
    first_bin = max(0, used_bins[0] - MARGIN_BIN_COUNT * calendar.has_sunrise)
    bins = slice(first_bin, used_bins[-1] + 1 + MARGIN_BIN_COUNT * calendar.has_sunrise)
    day_offsets = calendar.ordinals[used_days] - calendar.ordinals[used_days[0]]
    days_per_column = math.ceil((day_offsets[-1] + 1) / MAX_COLUMN_COUNT)

    def sum_columns(cells: FloatArray | IntArray) -> list[list[float]]:
        columns = np.zeros((day_offsets[-1] // days_per_column + 1, cells[:, bins].shape[1]))
        np.add.at(columns, day_offsets // days_per_column, cells[used_days, bins])
        return list(columns.round(6).tolist())

    return {
        "firstDate": date.fromordinal(calendar.ordinals[used_days[0]]).isoformat(),
        "daysPerColumn": days_per_column,
        "firstHour": float(edges_h[first_bin]),
        "binHours": BIN_WIDTH_H,
        "hasSunrise": calendar.has_sunrise,
        "timeZone": str(site.summary.time_zone),
        "counts": sum_columns(counts),
        "effortHours": sum_columns(effort_h) if site.listening else None,
    }


def create_song_lanes(selection: SiteSelection) -> dict[str, Any] | None:
    """Return each bird's songs along the clock, or None if the selection is too long or has no time.

    Undated songs are shown only if all are of one recording or run, by their time within it.
    """
    site = selection.site
    songs = selection.season.songs
    is_dated = bool(len(selection.dated_rows))
    rows = selection.dated_rows if is_dated else selection.rows
    if not len(rows) or not (is_dated or len(songs.source[rows].count_values()) == 1):
        return None
    times_s = songs.time_s if is_dated else songs.start_s
    intervals_s = site.listening.intervals_s.clip(*selection.period_s) if is_dated else np.zeros((0, 2))
    intervals_s = intervals_s[intervals_s[:, 1] > intervals_s[:, 0]]
    start_s = float(intervals_s.min(initial=times_s[rows].min()))
    end_s = float(intervals_s.max(initial=(times_s[rows] + songs.duration_s[rows]).max()))
    span_s = max(end_s - start_s, MIN_LANE_SPAN_S)
    if is_dated and span_s > MAX_LANE_SPAN_S:
        return None

    def list_marks(lane_rows: IntArray) -> list[list[int]]:
        """Return the [start, stop) ranges of the bins in which the lane has a song."""
        lane_rows = lane_rows[site.view.is_dated[lane_rows] == is_dated]
        starts = (times_s[lane_rows] - start_s) / span_s * LANE_BIN_COUNT
        stops = starts + songs.duration_s[lane_rows] / span_s * LANE_BIN_COUNT + 1
        start_counts, stop_counts = (
            np.bincount(bins.clip(0, LANE_BIN_COUNT).astype(int), minlength=LANE_BIN_COUNT + 1)
            for bins in (starts, stops)
        )
        is_active = np.cumsum(start_counts - stop_counts) > 0
        return list(np.flatnonzero(np.diff(is_active, prepend=False)).reshape(-1, 2).tolist())

    lanes: list[dict[str, Any]] = [
        {"name": bird.name, "colour": bird.colour, "marks": list_marks(bird.rows)}
        for bird in sorted(selection.birds[:MAX_LANE_COUNT], key=lambda bird: bird.rows[0])
    ]
    birds = selection.season.birds.individual[rows]
    other_rows = rows[~birds.match_values({lane["name"] for lane in lanes})]
    if len(other_rows):
        label = "Unassigned" if (birds.codes == MISSING).sum() == len(other_rows) else "Others"
        lanes.append({"label": label, "colour": site.view.get_colour(None), "marks": list_marks(other_rows)})
    time_zone = site.summary.time_zone
    utc_offset = datetime.fromtimestamp(start_s, time_zone).utcoffset() if is_dated else None
    return {
        "startS": start_s,
        "spanS": span_s,
        "binCount": LANE_BIN_COUNT,
        "isDated": is_dated,
        "utcOffsetS": utc_offset.total_seconds() if utc_offset else 0,
        "sunrisesS": site.calendar.reference_s.tolist() if is_dated and site.calendar.has_sunrise else [],
        "listenedS": intervals_s.tolist() if len(intervals_s) else None,
        "lanes": lanes,
    }
