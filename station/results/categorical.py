"""A column of repeated values, held as integer codes."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from station.core.arrays import BoolArray, IntArray

T = TypeVar("T", bound=Hashable)
U = TypeVar("U", bound=Hashable)
Rows = IntArray | BoolArray | slice

MISSING = -1


@dataclass(frozen=True, kw_only=True)
class Categorical(Generic[T]):
    """Row i has `values[codes[i]]`, or None if its code is MISSING. The values are distinct."""

    codes: IntArray
    values: list[T]

    def __getitem__(self, rows: Rows) -> "Categorical[T]":
        return Categorical(codes=self.codes[rows], values=self.values)

    def get_value(self, row: int) -> T | None:
        """Return the value of one row."""
        return self.decode_value(self.codes.item(row))

    def decode_value(self, code: int) -> T | None:
        """Return the value that `code` stands for."""
        return None if code == MISSING else self.values[code]

    def to_list(self) -> list[T | None]:
        """Return the value of each row."""
        values = [*self.values, None]
        return [values[code] for code in self.codes.tolist()]

    def match_values(self, values: Collection[T | None]) -> BoolArray:
        """Return which rows have one of `values`."""
        return np.array([value in values for value in (*self.values, None)])[self.codes]

    def count_values(self) -> dict[T, int]:
        """Return the row count of each value that occurs, the most frequent first."""
        counts = np.bincount(self.codes + 1)[1:]
        codes = np.flatnonzero(counts)
        ranked_codes = codes[np.argsort(-counts[codes], kind="stable")]
        return {self.values[code]: int(counts[code]) for code in ranked_codes}

    def group_rows(self) -> dict[T, IntArray]:
        """Return the ascending rows of each value that occurs."""
        # numpy sorts 16-bit integers by radix, which is several times faster.
        codes = self.codes.astype(np.int16) if len(self.values) < 2**15 else self.codes
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(self.codes + 1))[:-1])
        return {self.values[code]: rows for code, rows in enumerate(groups[1:]) if len(rows)}

    def map_values(self, function: Callable[[T], U | None]) -> "Categorical[U]":
        """Return a new column of `function`'s results. Equal results share a code."""
        encoder = CategoryEncoder[U]()
        new_codes = np.array([*(encoder[function(value)] for value in self.values), MISSING], np.int32)
        return encoder.create_column(new_codes[self.codes])

    def append_rows(self, other: "Categorical[T]") -> "Categorical[T]":
        """Return a new column with the rows of both."""
        encoder = CategoryEncoder(self.values)
        other_codes = np.array([*(encoder[value] for value in other.values), MISSING], np.int32)
        return encoder.create_column(np.concatenate([self.codes, other_codes[other.codes]]))

    def assign_value(self, rows: Rows, value: T) -> None:
        """Set `rows` in place."""
        if value not in self.values:
            self.values.append(value)
        self.codes[rows] = self.values.index(value)


class CategoryEncoder(dict[T | None, int], Generic[T]):
    """Looks up a value's code, and gives a new value the next one."""

    def __init__(self, values: Collection[T] = ()) -> None:
        super().__init__({None: MISSING} | {value: code for code, value in enumerate(values)})

    def __missing__(self, value: T | None) -> int:
        self[value] = len(self) - 1
        return self[value]

    def create_column(self, codes: IntArray) -> Categorical[T]:
        """Return the column of codes that this encoder has issued."""
        return Categorical(codes=codes, values=[value for value in self if value is not None])


def pair_columns(first: Categorical[T], second: Categorical[U]) -> Categorical[tuple[T | None, U | None]]:
    """Return the column of each row's two values."""
    stride = len(second.values) + 1
    pair_codes = (first.codes.astype(np.int64) + 1) * stride + second.codes + 1
    sorted_codes = np.sort(pair_codes)  # numpy.unique takes several times as long
    distinct_codes = sorted_codes[np.diff(sorted_codes, prepend=MISSING) > 0]
    values = [
        (first.decode_value(code // stride - 1), second.decode_value(code % stride - 1))
        for code in distinct_codes.tolist()
    ]
    return Categorical(codes=np.searchsorted(distinct_codes, pair_codes).astype(np.int32), values=values)


def find_majorities(first: Categorical[T], second: Categorical[U]) -> dict[T, U]:
    """Return the most frequent value of `second` for each value of `first`, the most frequent pairs first."""
    majorities: dict[T, U] = {}
    for first_value, second_value in pair_columns(first, second).count_values():
        if first_value is not None and second_value is not None:
            majorities.setdefault(first_value, second_value)
    return majorities
