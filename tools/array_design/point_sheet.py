"""Read a sheet of the microphones' GPS or UTM points, as receivers export them and as people type them."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from pyproj import Transformer

from station.config.schema import MAX_MICROPHONES
from station.core.errors import InputError
from station.core.tables import Row, parse_table, read_lines
from station.localization.geodesy import EQUATORIAL_RADIUS_M

COLUMN_ALIASES = {
    "microphone": ("microphone", "mic", "number", "name", "point", "waypoint", "id"),
    "latitude": ("latitude", "lat", "latitudedeg", "latdeg", "decimallatitude"),
    "longitude": ("longitude", "lon", "long", "lng", "longitudedeg", "londeg", "decimallongitude"),
    "easting": ("easting", "eastingm", "utmeasting", "utme", "utmx", "east"),
    "northing": ("northing", "northingm", "utmnorthing", "utmn", "utmy", "north"),
    "zone": ("zone", "utmzone"),
    "error_m": ("errorm", "error", "accuracym", "accuracy"),
}
MAX_ROW_COUNT = 2000
METRES_PER_DEGREE = math.radians(EQUATORIAL_RADIUS_M)
ANGLE_LIMITS = {"latitude": (89, "NS"), "longitude": (180, "EW")}
# The two surrogates are the degree signs of a file that Excel has saved in a Windows code page.
ANGLE_MARKS = re.compile("[\\s:°º˚'\"′″’”´\udcb0\udcba]+")
LETTER_UNITS = re.compile(r"(\d+) ?D(?:EG)? ?(\d+) ?M(?:IN)? ?([\d.]+) ?S(?:EC)?")
ANGLE = re.compile(r"([NSEW]?) ?([-+]?) ?((?:\d{1,3} ){0,2}\d{1,3}(?:\.(\d+))?) ?([NSEW]?)")
UTM_ZONE = re.compile(r"0?([1-9]|[1-5]\d|60) ?(NORTH|SOUTH|[C-HJ-NP-X])")
EASTING_RANGE_M = (100_000, 900_000)
NORTHING_RANGE_M = (0, 10_000_000)
BAND_S_NORTHING_RANGE_M = (3_540_000, 4_440_000)  # the band S lies between 32 and 40 degrees north


@dataclass(frozen=True, kw_only=True)
class SurveyedPoint:
    """A measured WGS84 position of a microphone."""

    microphone: int
    latitude: float
    longitude: float
    error_m: float  # standard deviation of each horizontal coordinate


def read_point_sheet(path: Path, *, error_m: float, utm_zone: str | None) -> list[SurveyedPoint] | None:
    """Return the points, or None if the table has no columns for them.

    `error_m` and `utm_zone` apply to the rows that lack their own. The rounding of the coordinates is
    added to the error.
    """
    required = (["microphone", "latitude", "longitude"], ["microphone", "easting", "northing"])
    table = parse_table(path, read_lines(path), COLUMN_ALIASES, *required)
    if table is None:
        return None
    if not 0 < len(table.rows) <= MAX_ROW_COUNT:
        raise InputError(f"{path}: has {len(table.rows)} rows; list 1 to {MAX_ROW_COUNT} points")
    is_geographic = table.column_indices.keys() >= {"latitude", "longitude"}
    positions = [_parse_geographic(row) if is_geographic else _parse_utm(row, utm_zone) for row in table.rows]
    # A spreadsheet drops trailing zeros, so the finest step is that of the whole sheet.
    rounding_error_m = min(step_m for *_, step_m in positions) / math.sqrt(12)
    return [
        SurveyedPoint(
            microphone=_parse_microphone(row),
            latitude=latitude,
            longitude=longitude,
            error_m=math.hypot(_parse_error(row) or error_m, rounding_error_m),
        )
        for row, (latitude, longitude, _) in zip(table.rows, positions, strict=True)
    ]


def parse_angle(text: str, column: str) -> tuple[float, float]:
    """Return a latitude or longitude and the step of its last digit, in degrees. Raises ValueError."""
    limit_deg, hemispheres = ANGLE_LIMITS[column]
    text = text.upper().replace("\N{MINUS SIGN}", "-").replace(",", ".")
    angle = ANGLE.fullmatch(ANGLE_MARKS.sub(" ", LETTER_UNITS.sub(r"\1 \2 \3 ", text)).strip())
    if not angle:
        raise ValueError("write it like -34.84120 or 34°50'28.3\"S")
    prefix, sign, numbers, decimals, suffix = angle.groups()
    hemisphere = prefix + suffix
    if hemisphere not in ("", *hemispheres) or (sign == "-" and hemisphere == hemispheres[0]):
        raise ValueError(f"give either a sign or one of {' and '.join(hemispheres)}")
    parts = [float(number) for number in numbers.split()]
    degrees = sum(part / 60**index for index, part in enumerate(parts))
    if degrees > limit_deg or any(part >= 60 for part in parts[1:]):
        raise ValueError(f"give up to {limit_deg} degrees, with minutes and seconds under 60")
    is_negative = sign == "-" or hemisphere == hemispheres[1]
    return -degrees if is_negative else degrees, 10.0 ** -len(decimals or "") / 60 ** (len(parts) - 1)


def _parse_geographic(row: Row) -> tuple[float, float, float]:
    """Return the latitude, the longitude and the step of the last digit in metres."""
    angles = []
    for column in ANGLE_LIMITS:
        text = row.cells.get(column, "").strip()
        try:
            angles.append(parse_angle(text, column))
        except ValueError as error:
            raise InputError(f"{row.location}: {column} is {text!r}; {error}") from None
    (latitude, latitude_step_deg), (longitude, longitude_step_deg) = angles
    return latitude, longitude, METRES_PER_DEGREE * max(latitude_step_deg, longitude_step_deg)


def _parse_utm(row: Row, default_zone: str | None) -> tuple[float, float, float]:
    """Like `_parse_geographic`."""
    coordinates_m = []
    for column, (low_m, high_m) in {"easting": EASTING_RANGE_M, "northing": NORTHING_RANGE_M}.items():
        coordinates_m.append(row.parse_number(column, (low_m, high_m)))
        if not low_m <= coordinates_m[-1] <= high_m:
            raise InputError(
                f"{row.location}: {column} is {row.get_text(column)!r}; give UTM metres, {low_m} to {high_m}"
            )
    easting_m, northing_m = coordinates_m
    zone_text = row.get_text("zone") or default_zone or ""
    zone = UTM_ZONE.fullmatch(zone_text.strip().upper())
    is_in_band_s = BAND_S_NORTHING_RANGE_M[0] <= northing_m <= BAND_S_NORTHING_RANGE_M[1]
    if not zone or (zone[2] == "S" and is_in_band_s):
        raise InputError(
            f"{row.location}: the UTM zone {zone_text!r} does not give a number and a hemisphere; "
            "write it like '21 south' or '18 north', in a column zone or with --utm-zone"
        )
    is_south = zone[2] in ("S", "SOUTH") or zone[2] < "N"
    epsg_code = (32_700 if is_south else 32_600) + int(zone[1])
    latitude, longitude = Transformer.from_crs(epsg_code, 4326).transform(easting_m, northing_m)
    digit_count = max(len(f"{value:.6f}".rstrip("0").partition(".")[2]) for value in coordinates_m)
    return latitude, longitude, 10.0**-digit_count


def _parse_microphone(row: Row) -> int:
    text = row.get_text("microphone")
    number = re.fullmatch(r"[^\d.,-]*-?0*(\d{1,2})(?:[.,]0+)?", text)
    if not number or not 1 <= int(number[1]) <= MAX_MICROPHONES:
        raise InputError(f"{row.location}: microphone is {text!r}; give its number, 1 to {MAX_MICROPHONES}")
    return int(number[1])


def _parse_error(row: Row) -> float | None:
    if not row.get_text("error_m"):
        return None
    error_m = row.parse_number("error_m", (0, 100))
    if error_m <= 0:
        raise InputError(f"{row.location}: error_m is {error_m:g}; give a standard deviation above 0")
    return error_m
