"""Read a sheet of measured distances between microphones, and adjust it with any sheet of points."""

from collections.abc import Sequence
from pathlib import Path

from station.config.schema import MAX_APERTURE_M, MAX_MICROPHONES
from station.core.errors import InputError
from station.core.tables import Row, parse_table, read_lines
from station_tools.array_design.point_sheet import SurveyedPoint, read_point_sheet
from station_tools.array_design.point_survey import solve_point_survey
from station_tools.array_design.survey import (
    DistanceMeasurement,
    ReferenceBearing,
    SurveyResult,
    solve_survey,
)

COLUMN_ALIASES = {
    "from": ("from", "frommic", "frommicrophone"),
    "to": ("to", "tomic", "tomicrophone"),
    "distance_m": ("distancem", "distance", "metres", "meters", "lengthm", "m"),
}
MAX_ROW_COUNT = 2000


def read_survey_sheet(path: Path) -> list[DistanceMeasurement]:
    """Read and validate a table with the columns from, to and distance_m."""
    table = parse_table(path, read_lines(path), COLUMN_ALIASES, list(COLUMN_ALIASES))
    if table is None:
        raise InputError(
            f"{path}: no line has the headings from, to, distance_m, or microphone with latitude, longitude "
            "or easting, northing; add them above the rows"
        )
    rows = table.rows
    if not 0 < len(rows) <= MAX_ROW_COUNT:
        raise InputError(f"{path}: has {len(rows)} rows; list 1 to {MAX_ROW_COUNT} distances")
    return [_parse_measurement(row) for row in rows]


def solve_survey_sheets(
    paths: Sequence[Path],
    *,
    heights_m: Sequence[float],
    bearing: ReferenceBearing | None,
    clockwise_order: Sequence[int],
    tape_error_m: float,
    point_error_m: float,
    utm_zone: str | None,
) -> SurveyResult:
    """Adjust sheets of distances, of points or both. An error is an InputError that names the files."""
    measurements: list[DistanceMeasurement] = []
    points: list[SurveyedPoint] = []
    for path in paths:
        sheet_points = read_point_sheet(path, error_m=point_error_m, utm_zone=utm_zone)
        if sheet_points is None:
            measurements += read_survey_sheet(path)
        else:
            points += sheet_points
    try:
        if points:
            return solve_point_survey(
                points,
                measurements,
                heights_m=heights_m,
                bearing=bearing,
                clockwise_order=clockwise_order,
                tape_error_m=tape_error_m,
            )
        if not (bearing and clockwise_order):
            raise ValueError(
                "distances alone have no orientation; give --bearing and --clockwise, or GPS points"
            )
        return solve_survey(
            measurements,
            heights_m=heights_m,
            bearing=bearing,
            clockwise_order=clockwise_order,
            tape_error_m=tape_error_m,
        )
    except ValueError as error:
        raise InputError(f"{' and '.join(map(str, paths))}: {error}") from None


def _parse_measurement(row: Row) -> DistanceMeasurement:
    from_microphone, to_microphone, distance_m = (
        row.parse_number(column, (0, MAX_APERTURE_M)) for column in COLUMN_ALIASES
    )
    valid_numbers = set(range(1, MAX_MICROPHONES + 1))
    if from_microphone == to_microphone or not {from_microphone, to_microphone} <= valid_numbers:
        raise InputError(
            f"{row.location}: from is {from_microphone:g} and to is {to_microphone:g}; "
            f"give two different microphone numbers, 1 to {MAX_MICROPHONES}"
        )
    if not 0 < distance_m <= MAX_APERTURE_M:
        raise InputError(
            f"{row.location}: distance_m is {distance_m:g}; "
            f"give a positive distance in metres, up to {MAX_APERTURE_M:g}"
        )
    return DistanceMeasurement(
        from_microphone=int(from_microphone), to_microphone=int(to_microphone), distance_m=distance_m
    )
