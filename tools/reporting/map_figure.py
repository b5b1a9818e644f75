"""The data of the map, which static/song-map.js draws."""

import math
from typing import Any

import numpy as np

from station.core.arrays import IntArray
from station.results.categorical import MISSING
from station.results.song_table import SongTable
from station_tools.reporting.site_selection import SelectedBird, SiteSelection

MAX_POINT_COUNT = 1500
MAX_BIRD_COUNT = 200
DIGITS = 2  # of metres


def create_map(
    selection: SiteSelection, *, marked_row: int | None = None, max_point_count: int = MAX_POINT_COUNT
) -> dict[str, Any] | None:
    """Return the microphones, territories and an even sample of the songs, or None without any position.

    Args:
        marked_row: A song that is drawn with a ring.
    """
    season = selection.season
    songs = season.songs
    array = selection.site.summary.array
    if not (array.microphones or selection.located_count):
        return None
    birds = [bird for bird in selection.birds[:MAX_BIRD_COUNT] if bird.territory]
    has_no_bird = selection.is_selected & (season.birds.individual.codes == MISSING)
    row_groups = [
        rows[songs.is_located[rows]] for rows in (*(bird.rows for bird in birds), np.flatnonzero(has_no_bird))
    ]
    if selection.located_count > max_point_count:
        group_size = max(1, max_point_count // len(row_groups))
        row_groups = [rows[:: max(1, math.ceil(len(rows) / group_size))] for rows in row_groups]
    groups = [*map(_describe_bird, birds), {"name": None, "colour": selection.site.view.get_colour(None)}]
    marked = None
    if marked_row is not None and songs.is_located[marked_row]:
        colour = selection.site.view.get_colour(season.birds.individual.get_value(marked_row))
        marked = {"colour": colour, "song": _list_points(songs, np.array([marked_row]))[0]}
    return {
        "site": selection.site.label,
        "microphones": [position_m[:2] for position_m in array.microphones],
        "bearingDeg": array.origin.bearing_deg if array.origin else 0,
        "groups": [
            group | {"songs": _list_points(songs, rows)}
            for group, rows in zip(groups, row_groups, strict=True)
        ],
        "marked": marked,
        "pointCount": sum(map(len, row_groups)),
    }


def _describe_bird(bird: SelectedBird) -> dict[str, Any]:
    assert bird.territory
    return {
        "name": bird.name,
        "colour": bird.colour,
        "centre": bird.territory.centre,
        "polygon": bird.territory.polygon,
        "isCut": bird.territory.cut_by_range,
    }


def _list_points(songs: SongTable, rows: IntArray) -> list[list[Any]]:
    """Return [x, y, major, minor, azimuth, id] per song. One without an ellipse gets a circle of error_m."""
    has_ellipse = np.isfinite(songs.major_m[rows] + songs.minor_m[rows])
    columns = [
        songs.x_m[rows],
        songs.y_m[rows],
        *(
            np.where(has_ellipse, axis_m[rows], songs.error_m[rows])
            for axis_m in (songs.major_m, songs.minor_m)
        ),
        songs.azimuth_deg[rows],
    ]
    points = np.nan_to_num(np.column_stack(columns), posinf=0, neginf=0).round(DIGITS).tolist()
    return [[*point, song_id] for point, song_id in zip(points, songs.get_ids(rows), strict=True)]
