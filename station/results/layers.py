"""GeoJSON layers (RFC 7946): songs, territories, error ellipses and microphones."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

from station.config.schema import Origin
from station.core.errors import InputError
from station.localization.geodesy import convert_to_wgs84
from station.results.individuals import estimate_bird_territory
from station.results.labels import Site
from station.results.selection import SongSelection
from station.results.song_rows import Row
from station.results.tables import create_bird_row

Feature = dict[str, Any]

ELLIPSE_VERTEX_COUNT = 24
UNIT_CIRCLE = [
    (math.cos(angle), math.sin(angle))
    for angle in (math.tau * index / ELLIPSE_VERTEX_COUNT for index in range(ELLIPSE_VERTEX_COUNT))
]
ORIGIN_REMEDY = "set array.origin, and analyze or reprocess again"


def write_geojson(features: Iterable[Feature], file: IO[str]) -> None:
    """Write a feature collection."""
    file.write('{"type": "FeatureCollection", "features": [')
    for index, feature in enumerate(features):
        file.write(f"{',' if index else ''}\n{json.dumps({'type': 'Feature', **feature})}")
    file.write("\n]}\n")


def generate_song_features(rows: Iterable[Row]) -> Iterator[Feature]:
    """Yield a point per song. An unlocated song is a feature with no geometry."""
    for row in rows:
        is_located = row["x"] is not None
        if is_located and row["latitude"] is None:
            raise InputError(f"GeoJSON needs latitude and longitude; {ORIGIN_REMEDY}")
        point = {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]} if is_located else None
        yield {"id": row["id"], "geometry": point, "properties": row}


def generate_ellipse_features(selection: SongSelection, rows: Iterable[Row]) -> Iterator[Feature]:
    """Yield each located song's 90% region: its ellipse, or else a circle of radius `error_m`."""
    for row in rows:
        major_m = row["error_m"] if row["major_m"] is None else row["major_m"]
        if row["x"] is None or major_m is None:
            continue
        minor_m = major_m if row["minor_m"] is None else row["minor_m"]
        azimuth_rad = math.radians(row["azimuth_deg"] or 0)
        major_x = math.sin(azimuth_rad)
        major_y = math.cos(azimuth_rad)
        vertices_m = [
            (
                row["x"] + major_m * cosine * major_x - minor_m * sine * major_y,
                row["y"] + major_m * cosine * major_y + minor_m * sine * major_x,
            )
            for cosine, sine in UNIT_CIRCLE
        ]
        origin = _get_origin(selection, Site(row["station"] or "", row["site"]))
        yield {"id": row["id"], "geometry": _create_polygon(vertices_m, origin), "properties": row}


def generate_territory_features(selection: SongSelection) -> Iterator[Feature]:
    """Yield each bird's territory, with its row of the bird table. One without an area is its centre."""
    for bird, rows in selection.list_birds():
        territory = estimate_bird_territory(selection.season, rows)
        geometry = None
        if territory and len(territory.polygon) >= 3 and territory.area_m2:
            geometry = _create_polygon(territory.polygon, _get_origin(selection, bird.site))
        elif territory:
            geometry = _create_point(territory.centre, _get_origin(selection, bird.site))
        yield {"geometry": geometry, "properties": create_bird_row(selection, bird, rows, territory)}


def generate_microphone_features(selection: SongSelection) -> Iterator[Feature]:
    """Yield a point per microphone of each site."""
    for summary in selection.sites:
        if not (summary.array.microphones or selection.season.snapshots):
            raise InputError("a file of events does not hold its microphones; give its config with --config")
        for number, (x_m, y_m, z_m) in enumerate(summary.array.microphones, 1):
            station_id, site_name = summary.site
            properties = {"station": station_id, "site": site_name, "microphone": number}
            yield {
                "geometry": _create_point((x_m, y_m), _get_origin(selection, summary.site)),
                "properties": properties | {"x": x_m, "y": y_m, "z": z_m},
            }


def _get_origin(selection: SongSelection, site: Site) -> Origin:
    origin = selection.sites_by_key[site].array.origin
    if not origin:
        remedy = ORIGIN_REMEDY if selection.season.snapshots else "give a --config with array.origin"
        raise InputError(f"{site.format_label()}: GeoJSON needs latitude and longitude; {remedy}")
    return origin


def _convert_point(point_m: Sequence[float], origin: Origin) -> list[float]:
    latitude, longitude = convert_to_wgs84(point_m[0], point_m[1], origin)
    return [longitude, latitude]


def _create_point(point_m: Sequence[float], origin: Origin) -> dict[str, Any]:
    return {"type": "Point", "coordinates": _convert_point(point_m, origin)}


def _create_polygon(vertices_m: Sequence[Sequence[float]], origin: Origin) -> dict[str, Any]:
    """`vertices_m` run counterclockwise, as RFC 7946 requires of an exterior ring."""
    ring = [_convert_point(vertex_m, origin) for vertex_m in vertices_m]
    return {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
