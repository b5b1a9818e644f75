"""Song events as Parquet: the columns of the CSV export, and each complete event as JSON."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from station.core.events import SongEvent
from station.core.iteration import split_into_batches
from station.results.song_rows import flatten_event, list_event_columns

FORMAT_VERSION = 1
ROW_GROUP_SIZE = 5000
TEXT_COLUMNS = (
    "id",
    "station",
    "site",
    "deployment",
    "source",
    "recording",
    "unlocated",
    "theme",
    "species",
    "individual",
    "theme_id",
    "common_name",
    "event",
)
COLUMN_TYPES = {
    **dict.fromkeys(TEXT_COLUMNS, pa.string()),
    **dict.fromkeys(["time_trusted", "height_assumed", "corrected"], pa.bool_()),
    "time": pa.timestamp("ms", "UTC"),
}
# New columns follow `event`, so that the columns of 0.1.0 keep their indices.
COLUMN_NAMES = list_event_columns()
COLUMN_NAMES.insert(COLUMN_NAMES.index("confidence"), "event")
ARROW_SCHEMA = pa.schema(
    [(name, COLUMN_TYPES.get(name, pa.float64())) for name in COLUMN_NAMES],
    {"chingolo": str(FORMAT_VERSION)},
)


def write_events(events: Iterator[SongEvent], path: Path) -> int:
    """Write a Parquet file, and return its number of rows."""
    rows = map(_create_row, events)
    row_count = 0
    with parquet.ParquetWriter(path, ARROW_SCHEMA, compression="zstd") as writer:
        for row_group in split_into_batches(rows, ROW_GROUP_SIZE):
            writer.write_table(pa.Table.from_pylist(row_group, ARROW_SCHEMA))
            row_count += len(row_group)
    return row_count


def count_events(path: Path) -> int | None:
    """Return a file's number of rows, or None if it is absent or incomplete."""
    try:
        return int(parquet.read_metadata(path).num_rows)
    except (OSError, pa.ArrowInvalid):
        return None


def _create_row(event: SongEvent) -> dict[str, Any]:
    # The tracker's individuals hold only within one recording, so that column is left to the census.
    return flatten_event(event, None) | {"time": event.time, "event": json.dumps(event.to_dict())}
