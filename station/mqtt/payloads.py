"""The payloads that are not stored, and the JSON Schema of each topic.

Class names and docstrings are published by `station schema`.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from station.core.events import EVENT_SCHEMA_VERSION
from station.mqtt.home_assistant import Discovery, LatestSong
from station.storage.records import RECORD_TYPES

MAX_PAYLOAD_BYTES = 100_000
MAX_RANGE_COUNT = 100
MAX_INVENTORY_SIZE = 4000  # checksums, which fit a payload of 50 kB
SONG_SCHEMA_TITLE = "Song"  # code generators name their class after it
Serial = Annotated[int, msgspec.Meta(ge=1, le=2**53)]
State = Literal["starting", "listening", "resting", "no_recorder", "offline"]


@dataclass(frozen=True, kw_only=True)
class NewTheme:
    """A theme that the station has just learned."""

    station: str
    time: datetime | None
    name: str
    song: str
    schema: int = EVENT_SCHEMA_VERSION


@dataclass(frozen=True, kw_only=True)
class Status:
    """The station's state. The counters restart with the daemon."""

    state: State
    time: datetime | None = None
    deployment: str | None = None
    site: str | None = None
    microphones: tuple[tuple[float, float, float], ...] = ()
    problem: str | None = None
    bad_channels: dict[str, str] = field(default_factory=dict)
    storage_problem: str | None = None
    array_problem: str | None = None
    broker_problem: str | None = None
    clock_trusted: bool = False
    dropouts: int = 0
    named_late: int = 0
    shed_s: float = 0
    levels_dbfs: tuple[tuple[float, float], ...] = ()  # RMS and peak of each microphone
    disk_free_mb: int | None = None
    backlog_s: float | None = None  # of audio that is captured and not yet processed
    unsent: int | None = None  # records that the broker has not acknowledged; None without a broker
    delivered: str | None = None  # the last serial, when the broker has every one
    checksum: int | None = None  # of the payloads of all delivered records
    installation: str | None = None  # identifies the computer and its storage directory
    id_problem: str | None = None
    other_installation: str | None = None  # that publishes under the same station id


@dataclass(frozen=True, kw_only=True)
class Resend:
    """A collector's request for the records of some serials, or for the inventory."""

    store: str
    ranges: Annotated[list[tuple[Serial, Serial]], msgspec.Meta(max_length=MAX_RANGE_COUNT)]
    inventory: bool = False


@dataclass(frozen=True, kw_only=True)
class Inventory:
    """Entry n is the sum, modulo 2^32, of the CRC-32s of the payloads whose serial // range_size is n."""

    store: str
    range_size: Annotated[int, msgspec.Meta(ge=1, le=2**32)]
    checksums: Annotated[list[int], msgspec.Meta(max_length=MAX_INVENTORY_SIZE)]


PAYLOAD_TYPES: dict[str, type] = {
    **RECORD_TYPES,
    "theme": NewTheme,
    "status": Status,
    "resend": Resend,
    "inventory": Inventory,
    "latest": LatestSong,
    "discovery": Discovery,
}


def build_json_schema(subtopic: str) -> dict[str, Any]:
    """Return the JSON Schema of a topic's payload."""
    payload_type = PAYLOAD_TYPES[subtopic]
    definitions = msgspec.json.schema(payload_type)["$defs"]
    root = definitions.pop(payload_type.__name__)
    if subtopic == "song":
        root["title"] = SONG_SCHEMA_TITLE
    if subtopic in RECORD_TYPES:
        root["properties"]["serial"] = {"type": "string"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$ref": f"#/$defs/{root['title']}",
        "$defs": {root["title"]: root, **definitions},
    }
