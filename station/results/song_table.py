"""Stored songs as columns, so that a season fits in memory and is filtered in milliseconds."""

import hashlib
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from station.census.observation import DEFAULT_POSITION_ERROR_M, select_timeline
from station.core.arrays import BoolArray, FloatArray, IntArray
from station.core.iteration import split_into_batches
from station.core.partial_events import AnySongEvent
from station.identification.theme_names import ThemeReference
from station.localization.result import UnlocatedReason
from station.results.categorical import MISSING, Categorical, CategoryEncoder, Rows

BATCH_SIZE = 500  # rows; a larger batch leaves the CPU cache
UTC_TIMELINE = ""
NO_POSITION = (math.nan,) * 6
NUMERIC_COLUMNS = {
    "number": np.int64,
    "key": np.int64,
    "time_s": np.float64,
    "start_s": np.float64,
    "duration_s": np.float32,
    "x_m": np.float64,
    "y_m": np.float64,
    "error_m": np.float32,
    "major_m": np.float32,
    "minor_m": np.float32,
    "azimuth_deg": np.float32,
    "at_edge": np.bool_,
    "snr_db": np.float32,
    "confidence": np.float32,
    "theme_score": np.float32,
    "species_score": np.float32,
}


class StoredSite(NamedTuple):
    """What an event says about where it was recorded."""

    station: str
    site: str | None
    deployment: str
    has_array: bool


class BirdId(NamedTuple):
    """Each station numbers its own birds."""

    station: str
    label: str


class StoredTheme(NamedTuple):
    """A theme, with the station whose library named it."""

    station: str
    name: str
    id: str | None
    library_revision: int | None

    @property
    def reference(self) -> ThemeReference:
        """What the library can resolve."""
        return ThemeReference(self.name, self.id, self.library_revision)


CATEGORICAL_COLUMNS: dict[str, Any] = {
    "site": StoredSite,
    "source": str,
    "timeline": str,
    "theme": StoredTheme,
    "species": str,
    "individual": BirdId,
}


@dataclass(frozen=True, kw_only=True)
class SongTable:
    """A row per song as it is stored, without corrections, by ascending `number`. NaN is a missing value."""

    number: IntArray  # of its record or line; songs that are added later have higher ones
    key: IntArray  # `compute_key` of its id
    id: NDArray[np.bytes_]  # UTF-8
    time_s: FloatArray  # the start on its timeline; Unix time on UTC_TIMELINE
    start_s: FloatArray  # within its source
    duration_s: FloatArray
    x_m: FloatArray
    y_m: FloatArray
    error_m: FloatArray
    major_m: FloatArray
    minor_m: FloatArray
    azimuth_deg: FloatArray
    at_edge: BoolArray  # near or beyond the limit of the array's range
    snr_db: FloatArray
    confidence: FloatArray
    theme_score: FloatArray
    species_score: FloatArray
    site: Categorical[StoredSite]
    source: Categorical[str]
    timeline: Categorical[str]
    theme: Categorical[StoredTheme]
    species: Categorical[str]
    individual: Categorical[BirdId]  # as the station published it

    @classmethod
    def from_events(cls, numbered_events: Iterable[tuple[int, AnySongEvent]]) -> Self:
        """Return the table of (number, event) pairs, of which it holds only a batch at a time."""
        encoders = [CategoryEncoder[Hashable]() for _ in CATEGORICAL_COLUMNS]
        dtypes = {"id": np.bytes_} | NUMERIC_COLUMNS | dict.fromkeys(CATEGORICAL_COLUMNS, np.int32)
        parts: dict[str, list[Any]] = {name: [np.zeros(0, dtype)] for name, dtype in dtypes.items()}
        for batch in split_into_batches((_create_row(*pair) for pair in numbered_events), BATCH_SIZE):
            cells: list[Any] = list(zip(*batch, strict=True))
            for index, encoder in enumerate(encoders, -len(encoders)):
                cells[index] = list(map(encoder.__getitem__, cells[index]))
            for (name, dtype), column_cells in zip(dtypes.items(), cells, strict=True):
                with np.errstate(over="ignore"):  # another program's score may exceed a float32
                    parts[name].append(np.array(column_cells, dtype))
        columns: dict[str, Any] = {name: np.concatenate(parts.pop(name)) for name in dtypes}
        for (name, value_type), encoder in zip(CATEGORICAL_COLUMNS.items(), encoders, strict=True):
            column = encoder.create_column(columns[name])
            columns[name] = column if value_type is str else column.map_values(value_type._make)
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.number)

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(**{name: column[rows] for name, column in self.get_columns().items()})

    @cached_property
    def is_located(self) -> BoolArray:
        """Which songs have a position."""
        return np.isfinite(self.x_m)

    @cached_property
    def is_dated(self) -> BoolArray:
        """Which songs have a trusted time, so that `time_s` is Unix time."""
        return self.timeline.match_values({UTC_TIMELINE})

    @cached_property
    def station_count(self) -> int:
        """The number of stations that have, or had, songs."""
        return len({site.station for site in self.site.values})

    @cached_property
    def rows_by_source(self) -> dict[str, IntArray]:
        """The rows of each run or recording."""
        return self.source.group_rows()

    def get_columns(self) -> dict[str, Any]:
        """Return the columns by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def get_ids(self, rows: Rows) -> list[str]:
        """Return the ids of `rows`."""
        return [song_id.decode() for song_id in self.id[rows].tolist()]

    def append_rows(self, other: Self) -> Self:
        """Return the rows of both tables, ordered by number."""
        if not len(other):
            return self
        columns: dict[str, Any] = {}
        for name, column in self.get_columns().items():
            other_column = getattr(other, name)
            is_categorical = isinstance(column, Categorical)
            columns[name] = (
                column.append_rows(other_column) if is_categorical else np.concatenate([column, other_column])
            )
        table = type(self)(**columns)
        is_ordered = not len(self) or self.number[-1] < other.number[0]
        return table if is_ordered else table[np.argsort(table.number, kind="stable")]

    def find_rows(self, keys: IntArray) -> IntArray:
        """Return the row of each key, or MISSING."""
        if np.array_equal(self.key[: len(keys)], keys):
            return np.arange(len(keys))
        rows = np.full(len(keys), MISSING)
        if len(self):
            order, sorted_keys = self._key_index
            query_order = np.argsort(keys)  # a search in ascending order stays in the cache
            indices = np.searchsorted(sorted_keys, keys[query_order]).clip(max=len(self) - 1)
            rows[query_order] = np.where(sorted_keys[indices] == keys[query_order], order[indices], MISSING)
        return rows

    def find_id_rows(self, song_ids: Iterable[str]) -> IntArray:
        """Return the row of each id, in any letter case, or MISSING."""
        return self.find_rows(np.fromiter(map(compute_key, song_ids), np.int64))

    @cached_property
    def _key_index(self) -> tuple[IntArray, IntArray]:
        order = np.argsort(self.key)
        return order, self.key[order]


def compute_key(text: str) -> int:
    """Return a 64-bit hash that ignores letter case. Corrections store it, so it must never change."""
    return int.from_bytes(hashlib.blake2b(text.lower().encode(), digest_size=8).digest(), signed=True)


def _create_row(number: int, event: AnySongEvent) -> tuple[object, ...]:
    """Return the id, the numeric columns and the categorical ones. numpy converts None to NaN.

    Plain tuples stand for the named ones, which take far longer to create.
    """
    timeline, time_s = select_timeline(event)
    position = event.position
    geometry: tuple[object, ...] = (*NO_POSITION, event.bearing is not None)
    if position:
        ellipse = position.ellipse
        axes = (ellipse.major_m, ellipse.minor_m, ellipse.azimuth_deg) if ellipse else (None, None, None)
        error_m = DEFAULT_POSITION_ERROR_M if position.error_m is None else position.error_m
        geometry = (position.x, position.y, error_m, *axes, position.at_edge)
    theme = event.theme
    species = event.species
    stored_theme = None
    if theme and theme.name:
        stored_theme = (event.station, theme.name, theme.id, None if theme.id else event.library_revision)
    return (
        event.id.encode(),
        number,
        compute_key(event.id),
        time_s,
        event.start_s,
        event.end_s - event.start_s,
        *geometry,
        event.snr_db,
        event.confidence,
        theme and theme.score,
        species and species.score,
        (event.station, event.site, event.deployment, event.unlocated != UnlocatedReason.NO_ARRAY),
        event.source,
        timeline,
        stored_theme,
        (species and species.name) or None,
        (event.station, event.individual) if event.individual else None,
    )
