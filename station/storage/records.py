"""The three kinds of record that are stored and published: songs, runs and deployment snapshots.

Fields are serialized in the order of their declaration, which `salvage` depends on.
"""

import json
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import msgspec

from station.core.events import EVENT_SCHEMA_VERSION, Clock, SongEvent

if TYPE_CHECKING:  # it imports every stage of the pipeline
    from station.pipeline.deployment import Deployment


class StopReason(StrEnum):
    """Why a capture run ended. The values are published in `Run.ended_by`."""

    STOPPED = "the station was stopped"
    SCHEDULE = "the schedule"
    OVERLOAD = "the processor fell behind"
    RECORDER_FAILURE = "The recorder"  # followed by the device name and its error
    END_OF_RECORDING = "the recording ended"
    UNFINISHED = "the station was killed or lost power, unless it is still listening"

    def describe(self, detail: str = "") -> str:
        """Return the text of `Run.ended_by`."""
        return f"{self} {detail}" if detail else str(self)


@dataclass(frozen=True, kw_only=True)
class Run:
    """An uninterrupted capture run or recording, and the cause of the gap after it. It may last 0 s."""

    id: str
    station: str
    deployment: str
    time: datetime
    clock: Clock
    seconds: float
    dropouts: int
    ended_by: str
    revision: int
    schema: int = EVENT_SCHEMA_VERSION
    recording: str | None = None  # its path; None for live audio


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """The site, geometry, settings, version, models and algorithm parameters of a deployment."""

    id: str
    station: str
    snapshot: dict[str, Any]
    revision: int = 0
    schema: int = EVENT_SCHEMA_VERSION

    @classmethod
    def from_deployment(cls, deployment: "Deployment") -> Self:
        """Return the record that describes `deployment`."""
        station_id = deployment.snapshot["station"]["id"]
        return cls(id=deployment.id, station=station_id, snapshot=deployment.snapshot)


RecordValue = SongEvent | Run | Snapshot
RECORD_TYPES: dict[str, type[RecordValue]] = {"song": SongEvent, "run": Run, "deployment": Snapshot}
RECORD_KINDS: dict[type, str] = {record_type: kind for kind, record_type in RECORD_TYPES.items()}
V_co = TypeVar("V_co", bound=RecordValue, covariant=True)


@dataclass(frozen=True, kw_only=True)
class Record:
    """A value to store, with its JSON and the columns that accompany it."""

    value: RecordValue
    content: str
    features: bytes | None = None
    is_unidentified: bool | None = None  # None leaves a stored record's flag as it is
    is_sent: bool = False

    @property
    def kind(self) -> str:
        """The record's kind, which is also its MQTT subtopic."""
        return RECORD_KINDS[type(self.value)]

    @classmethod
    def from_value(
        cls, value: RecordValue, *, features: bytes | None = None, is_unidentified: bool | None = None
    ) -> Self:
        """Return the record of a value that this station has produced."""
        fields = value.to_dict() if isinstance(value, SongEvent) else msgspec.to_builtins(value)
        content = json.dumps(fields, allow_nan=False)
        return cls(value=value, content=content, features=features, is_unidentified=is_unidentified)

    @classmethod
    def from_dict(cls, kind: str, fields: object, *, is_sent: bool = False) -> Self:
        """Validate decoded JSON, and preserve any fields that a later release added. Raises ValueError."""
        value = msgspec.convert(fields, RECORD_TYPES[kind])
        return cls(value=value, content=json.dumps(fields, allow_nan=False), is_sent=is_sent)


class StoredRecord(msgspec.Struct, Generic[V_co], frozen=True, kw_only=True):
    """A validated row of the store."""

    number: int
    value: V_co
    content: bytes  # JSON

    @property
    def kind(self) -> str:
        """The record's kind, which is also its MQTT subtopic."""
        return RECORD_KINDS[type(self.value)]
