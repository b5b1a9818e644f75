"""The song event, which is the one result type from the pipeline to the exports.

Fields are serialized in the order of their declaration, which `station.storage.salvage` depends on.
Class docstrings are published by `station schema`.
"""

import math
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import msgspec

from station.core.timestamps import format_utc_timestamp

EVENT_SCHEMA_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Ellipse:
    """The 90% confidence region of the horizontal position. The axes are semi-axes."""

    major_m: float
    minor_m: float
    azimuth_deg: float  # of the major axis, clockwise from +y


@dataclass(frozen=True, kw_only=True)
class Position:
    """A position in the array's frame, in metres. Errors are 90% bounds."""

    x: float
    y: float
    z: float
    error_m: float
    ellipse: Ellipse
    height_error_m: float
    height_assumed: bool  # z depends more on array.heights_m than on the TDOAs
    at_edge: bool = False  # near the limit of the array's range
    latitude: float | None = None
    longitude: float | None = None


@dataclass(frozen=True, kw_only=True)
class Bearing:
    """The direction from the array's centre, clockwise from +y, with its 90% bound."""

    degrees: float
    error_deg: float


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The TDOAs behind a position. The delay lists have one entry per microphone, null for an unused one."""

    channels: list[int]  # the microphones used, counted from 1
    delays_s: list[float | None]  # after the earliest arrival
    delay_errors_s: list[float | None]  # standard deviations
    residual_m: float  # RMS of the range residuals
    correlation: float  # mean GCC envelope of the pairs at these TDOAs, from 0 to 1
    doubt: float  # posterior probability of the rival TDOA candidates


@dataclass(frozen=True, kw_only=True)
class Temperature:
    """The air temperature and its standard deviation."""

    celsius: float
    error_c: float
    source: str = "config"


@dataclass(frozen=True, kw_only=True)
class Match:
    """The nearest theme or species. The score is from 0 to 1, and the name is null below 0.5."""

    name: str | None
    nearest: str
    score: float
    new: bool = False  # the theme was created from this song
    id: str | None = None  # of the named theme in the library; it never changes, and is never reused
    common_name: str | None = None  # of a named species, from BirdNET's labels

    @classmethod
    def from_log_odds(cls, nearest: str, log_odds: float) -> Self:
        """Return the match whose score is the logistic function of `log_odds`."""
        score = round(0.5 + math.tanh(log_odds / 2) / 2, 4)
        return cls(name=nearest if log_odds >= 0 else None, nearest=nearest, score=score)


@dataclass(frozen=True, kw_only=True)
class Identification:
    """A song's theme and species. Each is None when nothing of its kind is enrolled."""

    theme: Match | None = None
    species: Match | None = None
    library_revision: int | None = None


@dataclass(frozen=True, kw_only=True)
class Clock:
    """A start time on monotonic counters, from which a wrong wall-clock time can be corrected."""

    boot: str
    uptime_s: float
    sample: int  # index within the capture run
    trusted: bool
    source: str | None  # network, rtc or hand; None if untrusted


@dataclass(frozen=True, kw_only=True)
class DatasetReference:
    """The store or file of events that has an event's census and corrections."""

    path: Path
    library_directory: Path | None


class DatasetMember:
    """What the dataset that an event was read from says about it. These are not fields, nor serialized."""

    dataset: DatasetReference | None = None
    is_corrected: bool = False


@dataclass(frozen=True, kw_only=True)
class SongEvent(DatasetMember):
    """One song, as published on chingolo/<station id>/song."""

    schema: int
    id: str
    station: str
    site: str | None
    deployment: str
    source: str  # id of the recording or capture run
    time: datetime | None  # in UTC, with millisecond resolution
    start_s: float
    end_s: float
    band_hz: tuple[int, int]
    snr_db: float
    position: Position | None
    bearing: Bearing | None
    unlocated: str | None
    evidence: Evidence | None
    temperature: Temperature
    theme: Match | None
    species: Match | None
    library_revision: int | None
    individual: str | None
    recording: str | None = None  # its path; None for live audio
    clock: Clock | None = None  # None for a recording
    revision: int = 0  # incremented by each later change to a stored event
    confidence: float | None = None  # that it is a bird, from 0 to 1; None before version 0.2

    def to_dict(self) -> dict[str, Any]:
        """Return the event as it is published, ready for `json.dumps`."""
        return {**msgspec.to_builtins(self), "time": self.time and format_utc_timestamp(self.time)}

    def replace_identification(self, identification: Identification) -> Self:
        """Return a copy with another theme, species and library revision."""
        return replace(
            self,
            theme=identification.theme,
            species=identification.species,
            library_revision=identification.library_revision,
        )
