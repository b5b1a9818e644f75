"""Convert the array's local coordinates to latitude and longitude."""

import math
from dataclasses import replace

from station.config.schema import Origin
from station.core.events import Position

EQUATORIAL_RADIUS_M = 6_378_137.0  # WGS84
ECCENTRICITY_SQUARED = 6.69437999014e-3
DEGREE_DIGITS = 8  # about 1 mm


def add_wgs84_coordinates(position: Position | None, origin: Origin | None) -> Position | None:
    """Return `position` with its latitude and longitude, if there is an `origin`."""
    if not (position and origin):
        return position
    latitude, longitude = convert_to_wgs84(position.x, position.y, origin)
    return replace(position, latitude=latitude, longitude=longitude)


def convert_to_wgs84(x_m: float, y_m: float, origin: Origin) -> tuple[float, float]:
    """Return latitude and longitude, through the tangent plane at `origin`. Accurate to 5 cm within 10 km."""
    bearing_rad = math.radians(origin.bearing_deg)
    east_m = x_m * math.cos(bearing_rad) + y_m * math.sin(bearing_rad)
    north_m = y_m * math.cos(bearing_rad) - x_m * math.sin(bearing_rad)
    sin_latitude = math.sin(math.radians(origin.latitude))
    cos_latitude = math.cos(math.radians(origin.latitude))
    normal_radius_m = EQUATORIAL_RADIUS_M / math.sqrt(1 - ECCENTRICITY_SQUARED * sin_latitude**2)
    # Earth-centred coordinates, rotated so that the origin's meridian is at longitude 0.
    equatorial_m = normal_radius_m * cos_latitude - north_m * sin_latitude
    polar_m = normal_radius_m * (1 - ECCENTRICITY_SQUARED) * sin_latitude + north_m * cos_latitude
    latitude_rad = math.atan2(polar_m, (1 - ECCENTRICITY_SQUARED) * math.hypot(equatorial_m, east_m))
    longitude_deg = origin.longitude + math.degrees(math.atan2(east_m, equatorial_m))
    return round(math.degrees(latitude_rad), DEGREE_DIGITS), round(
        (longitude_deg + 180) % 360 - 180, DEGREE_DIGITS
    )
