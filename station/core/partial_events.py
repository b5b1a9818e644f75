"""The subset of a song event that other programs must write for the census and the exports.

An integer is decoded as an integer, so that an export repeats each number as it was written.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from msgspec import Meta

from station.core.events import EVENT_SCHEMA_VERSION, DatasetMember, SongEvent

MAX_MAGNITUDE = 10**9
MAX_ID_LENGTH = 255
_BOUNDS = Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)
Number = int | float
BoundedNumber = Annotated[int, _BOUNDS] | Annotated[float, _BOUNDS]


@dataclass(frozen=True, kw_only=True)
class PartialEllipse:
    """An `Ellipse` of which no field is required."""

    major_m: Number | None = None
    minor_m: Number | None = None
    azimuth_deg: Number | None = None


@dataclass(frozen=True, kw_only=True)
class PartialPosition:
    """A `Position` of which only x and y are required."""

    x: BoundedNumber
    y: BoundedNumber
    z: Number | None = None
    error_m: BoundedNumber | None = None
    ellipse: PartialEllipse | None = None
    height_error_m: Number | None = None
    height_assumed: bool | None = None
    at_edge: bool = False
    latitude: Number | None = None
    longitude: Number | None = None


@dataclass(frozen=True, kw_only=True)
class PartialBearing:
    """A `Bearing` without its error."""

    degrees: Number | None = None


@dataclass(frozen=True, kw_only=True)
class PartialMatch:
    """A `Match` of which no field is required."""

    name: str | None = None
    score: Number | None = None
    id: str | None = None
    common_name: str | None = None


@dataclass(frozen=True, kw_only=True)
class PartialEvidence:
    """The quality measures of an `Evidence`."""

    residual_m: Number | None = None
    correlation: Number | None = None
    doubt: Number | None = None


@dataclass(frozen=True, kw_only=True)
class PartialClock:
    """The fields of a `Clock` that order the songs of an untrusted boot."""

    boot: str
    uptime_s: BoundedNumber
    trusted: bool


@dataclass(frozen=True, kw_only=True)
class PartialSongEvent(DatasetMember):
    """A `SongEvent` of which only the id and the start and end are required."""

    id: Annotated[str, Meta(max_length=MAX_ID_LENGTH)]
    start_s: BoundedNumber
    end_s: BoundedNumber
    schema: Annotated[int, Meta(le=EVENT_SCHEMA_VERSION)] = EVENT_SCHEMA_VERSION
    station: str = ""
    site: str | None = None
    deployment: str = ""
    source: str = ""
    recording: str | None = None
    time: datetime | None = None
    band_hz: tuple[Number, Number] | None = None
    snr_db: Number | None = None
    position: PartialPosition | None = None
    bearing: PartialBearing | None = None
    unlocated: str | None = None
    evidence: PartialEvidence | None = None
    theme: PartialMatch | None = None
    species: PartialMatch | None = None
    library_revision: int | None = None
    individual: str | None = None
    clock: PartialClock | None = None
    revision: int = 0
    confidence: Number | None = None


AnySongEvent = SongEvent | PartialSongEvent


def is_within_limits(event: SongEvent) -> bool:
    """Return whether a complete event meets the limits above, in far less time than decoding it again."""
    position = event.position
    magnitude = max(abs(event.start_s), abs(event.end_s), abs(event.clock.uptime_s) if event.clock else 0)
    if position:
        magnitude = max(magnitude, abs(position.x), abs(position.y), abs(position.error_m))
    return (
        magnitude <= MAX_MAGNITUDE and event.schema <= EVENT_SCHEMA_VERSION and len(event.id) <= MAX_ID_LENGTH
    )
