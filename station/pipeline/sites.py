"""Derive the site from the array's geometry, where the config names none."""

import hashlib
import json
import math
import re
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from station.config.schema import ArrayConfig, Config
from station.localization.geodesy import EQUATORIAL_RADIUS_M

Snapshots = Mapping[str, Mapping[str, Any]]  # by deployment id, the oldest first

DERIVED_SITE_PATTERN = re.compile(r"array-[0-9a-f]{6}")
MAX_SURVEY_CHANGE_M = 0.5  # of any microphone; a larger change is another array
MAX_ORIGIN_CHANGE_M = 10.0  # two fixes of a handheld GPS


def derive_site(array: ArrayConfig) -> str | None:
    """Return a name that depends only on the microphones' positions and the origin; None without an array."""
    if not array.microphones:
        return None
    origin = array.origin and (array.origin.latitude, array.origin.longitude)
    geometry = json.dumps([sorted([float(value) for value in row] for row in array.microphones), origin])
    return f"array-{hashlib.sha256(geometry.encode()).hexdigest()[:6]}"


def resolve_site(config: Config, snapshots: Snapshots) -> Config:
    """Return `config` with its site: its own, that of the same array in a store, or else a new one."""
    if config.station.site:
        return config
    sites = list_deployment_sites(snapshots)
    arrays = [
        (sites[deployment_id], read_array(snapshot))
        for deployment_id, snapshot in snapshots.items()
        if snapshot["station"]["id"] == config.station.id
    ]
    return replace(config, station=replace(config.station, site=_select_site(config.array, arrays)))


def list_deployment_sites(snapshots: Snapshots) -> dict[str, str | None]:
    """Return each deployment's site, also where its snapshot names none."""
    sites: dict[str, str | None] = {}
    arrays_by_station: dict[str, list[tuple[str | None, ArrayConfig]]] = {}
    for deployment_id, snapshot in snapshots.items():
        array = read_array(snapshot)
        earlier_arrays = arrays_by_station.setdefault(snapshot["station"]["id"], [])
        sites[deployment_id] = snapshot["station"]["site"] or _select_site(array, earlier_arrays)
        earlier_arrays.append((sites[deployment_id], array))
    return sites


def read_array(snapshot: Mapping[str, Any]) -> ArrayConfig:
    """Return the array of a deployment's snapshot."""
    return msgspec.convert(snapshot["array"], ArrayConfig)


def compute_array_change_m(first: ArrayConfig, second: ArrayConfig) -> float:
    """Return the largest distance from a microphone to the other array's nearest one, in any order.

    It is infinite if the arrays differ in their number of microphones, or have distant origins.
    """
    if len(first.microphones) != len(second.microphones) or not first.microphones:
        return math.inf
    if first.origin and second.origin:
        north_deg = first.origin.latitude - second.origin.latitude
        east_deg = (first.origin.longitude - second.origin.longitude + 180) % 360 - 180
        distance_deg = math.hypot(north_deg, east_deg * math.cos(math.radians(first.origin.latitude)))
        if math.radians(distance_deg) * EQUATORIAL_RADIUS_M > MAX_ORIGIN_CHANGE_M:
            return math.inf
    return max(
        min(math.dist(microphone, other) for other in others)
        for microphones, others in (
            (first.microphones, second.microphones),
            (second.microphones, first.microphones),
        )
        for microphone in microphones
    )


def _select_site(array: ArrayConfig, earlier_arrays: list[tuple[str | None, ArrayConfig]]) -> str | None:
    """Compare with each derived site's latest array, which has its origin if one was added later."""
    for site, earlier in reversed(dict(earlier_arrays).items()):
        is_derived = site and DERIVED_SITE_PATTERN.fullmatch(site)
        if is_derived and compute_array_change_m(array, earlier) <= MAX_SURVEY_CHANGE_M:
            return site
    return derive_site(array)
