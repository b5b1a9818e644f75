"""The few fields of a song event that the tracker needs."""

import sys
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from station.census.site_songs import SiteSongs
from station.core.arrays import IntArray
from station.core.partial_events import AnySongEvent

DEFAULT_POSITION_ERROR_M = 1.0  # for another program's event that states none


class Observation(Struct, gc=False):
    """One song. Repeated strings are interned."""

    id: str
    site: str  # coordinates are compared only within one site
    timeline: str  # times are compared only within one: "" for UTC, otherwise the recording or the boot
    start_s: float
    end_s: float
    x: float | None  # None if the song is unlocated
    y: float
    error_m: float
    theme: str | None
    species: str | None

    @classmethod
    def from_event(cls, event: AnySongEvent) -> Self:
        """Return the observation of an event, on the most reliable timeline that it has."""
        timeline, start_s = select_timeline(event)
        position = event.position
        error_m = position.error_m if position else 0.0
        theme = event.theme.name if event.theme else None
        species = event.species.name if event.species else None
        return cls(
            id=event.id,
            site=sys.intern(f"{event.station}/{event.site or event.deployment}"),
            timeline=sys.intern(timeline),
            start_s=start_s,
            end_s=start_s + event.end_s - event.start_s,
            x=position.x if position else None,
            y=position.y if position else 0.0,
            error_m=DEFAULT_POSITION_ERROR_M if error_m is None else error_m,
            theme=theme and sys.intern(theme),
            species=species and sys.intern(species),
        )


def select_timeline(event: AnySongEvent) -> tuple[str, float]:
    """Return the timeline's name, and the song's start on it in seconds."""
    if event.clock and not event.clock.trusted:
        return event.clock.boot, event.clock.uptime_s
    if event.time:
        return "", event.time.timestamp()
    return event.source or "a recording", event.start_s


def tabulate_observations(songs: Sequence[Observation]) -> SiteSongs:
    """Return the songs of one site as columns, with codes in the order of first occurrence."""
    unknown = np.full(len(songs), np.nan)
    return SiteSongs(
        timeline=_encode_names((song.timeline for song in songs), {"": 0}),
        start_s=np.array([song.start_s for song in songs], dtype=float),
        end_s=np.array([song.end_s for song in songs], dtype=float),
        x_m=np.array([song.x for song in songs], dtype=float),
        y_m=np.array([song.y for song in songs], dtype=float),
        error_m=np.array([song.error_m for song in songs], dtype=float),
        major_m=unknown,
        minor_m=unknown,
        azimuth_deg=unknown,
        theme=_encode_names((song.theme for song in songs), {None: 0}) - 1,
        species=_encode_names((song.species for song in songs), {None: 0}) - 1,
    )


def _encode_names(names: Iterable[str | None], codes: dict[str | None, int]) -> IntArray:
    return np.array([codes.setdefault(name, len(codes)) for name in names], dtype=int)
