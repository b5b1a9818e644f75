"""Categorical columns, against plain lists."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from station.results.categorical import CategoryEncoder, find_majorities, pair_columns

CELLS = st.sampled_from(["a", "b", "B", "c", None])


def create_column(cells):
    encoder = CategoryEncoder()
    return encoder.create_column(np.array([encoder[cell] for cell in cells], np.int32))


@given(st.lists(CELLS), st.lists(CELLS))
def test_each_operation_equals_that_on_a_list(cells, other_cells):
    column = create_column(cells)
    assert column.to_list() == cells
    assert column.count_values() == Counter(filter(None, cells))
    assert column.match_values({"a", None}).tolist() == [cell in ("a", None) for cell in cells]
    assert column.map_values(str.upper).to_list() == [cell and cell.upper() for cell in cells]
    assert column.append_rows(create_column(other_cells)).to_list() == cells + other_cells
    assert {value: rows.tolist() for value, rows in column.group_rows().items()} == {
        value: [row for row, cell in enumerate(cells) if cell == value] for value in filter(None, cells)
    }


@given(st.lists(st.tuples(CELLS, CELLS)))
def test_paired_columns_hold_each_rows_values(pairs):
    first = create_column([pair[0] for pair in pairs])
    second = create_column([pair[1] for pair in pairs])
    assert pair_columns(first, second).to_list() == pairs


def test_majorities_ignore_missing_values_and_list_the_largest_first():
    first = create_column(["a", "a", "a", "b", "b", "b", "c"])
    second = create_column([None, None, "x", "y", "y", "x", None])
    assert list(find_majorities(first, second).items()) == [("b", "y"), ("a", "x")]
