"""Print results: JSON Lines when piped, and rich tables on a terminal. Only a terminal imports rich."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import PurePath
from typing import Any, Literal

from station.core.text import make_printable

OutputRecord = Mapping[str, Any]
COLUMN_GAP = 2  # all widths are in terminal cells
MAX_STREAMED_WIDTH = 120
MIN_FLEXIBLE_WIDTH = 12  # on a terminal too narrow for this, the lines overflow
MAX_FIXED_WIDTH = 30  # a column with a `width` grows up to this, and wraps beyond it


@dataclass(frozen=True, kw_only=True)
class Column:
    """One column of a table on a terminal. The widths apply only to streamed tables."""

    heading: str
    get_cell: Callable[[OutputRecord], object]  # None is an empty cell
    width: int | None = None  # the initial width; columns without one divide the remaining width
    justify: Literal["left", "right"] = "left"
    get_style: Callable[[OutputRecord], str] = lambda _record: ""
    preferred_width: int = MIN_FLEXIBLE_WIDTH  # of a column without a `width`
    is_optional: bool = False  # omitted if the terminal is too narrow
    get_short_cell: Callable[[OutputRecord], object] | None = None  # replaces a cell that would wrap


class StreamedTable:
    """Prints aligned rows without knowing the later ones.

    A column appears with its first value, and a fixed one grows to fit. Either change repeats the header.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._required_widths: dict[Column, int] = {}  # of the columns that have had a value
        self._widths: dict[Column, int | None] = {}  # under the last header

    def print_record(self, record: OutputRecord) -> None:
        """Print one row, under a new header if the layout has changed."""
        from rich.cells import cell_len
        from rich.console import Console

        for column in self._columns:
            cell = column.get_cell(record)
            if cell is None:
                continue
            initial_width = max(column.width or column.preferred_width, len(column.heading))
            cell_width = min(cell_len(make_printable(cell)), MAX_FIXED_WIDTH) if column.width else 0
            self._required_widths[column] = max(self._required_widths.get(column, initial_width), cell_width)
        widths = self._compute_widths(min(Console().width, MAX_STREAMED_WIDTH))
        _print_table([record], widths, has_header=widths != self._widths)
        self._widths = widths

    def _compute_widths(self, table_width: int) -> dict[Column, int | None]:
        columns = [column for column in self._columns if column in self._required_widths]
        if self._sum_required_widths(columns) > table_width:
            columns = [column for column in columns if not column.is_optional]
        flexible_count = sum(not column.width for column in columns)
        extra_width = (table_width - self._sum_required_widths(columns)) // max(flexible_count, 1)
        widths: dict[Column, int | None] = {}
        for column in columns:
            width = self._required_widths[column]
            widths[column] = width if column.width else max(width + extra_width, MIN_FLEXIBLE_WIDTH)
        return widths

    def _sum_required_widths(self, columns: Sequence[Column]) -> int:
        return sum(self._required_widths[column] + COLUMN_GAP for column in columns) - COLUMN_GAP


def stream_records(records: Iterable[OutputRecord], columns: Sequence[Column]) -> None:
    """Print each record as soon as it is produced."""
    table = StreamedTable(columns) if sys.stdout.isatty() else None
    for record in records:
        if table:
            table.print_record(record)
        else:
            print(json.dumps(record, allow_nan=False), flush=True)


def print_records(records: Sequence[OutputRecord], columns: Sequence[Column] | None = None) -> None:
    """Print a table that fits its content. By default, it has a column per key."""
    if not (records and sys.stdout.isatty()):
        stream_records(records, ())
        return
    columns = columns or [Column(heading=key, get_cell=itemgetter(key)) for key in records[0]]
    _print_table(records, dict.fromkeys(columns), has_header=True)


def print_settings(settings: OutputRecord, findings: OutputRecord) -> None:
    """Print settings as YAML to paste into a config, with the findings as comments."""
    import yaml

    if not sys.stdout.isatty():
        print(json.dumps({**settings, **findings}))
        return
    print(*(f"\n# {key}: {json.dumps(value)}" for key, value in findings.items()), sep="")
    if settings:
        print(yaml.safe_dump(dict(settings), default_flow_style=None, sort_keys=False), end="")


def _print_table(
    records: Sequence[OutputRecord], widths: Mapping[Column, int | None], *, has_header: bool
) -> None:
    """A column whose width is None fits its content."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text  # unlike a string, it is not parsed as markup

    table = Table(box=None, padding=(0, COLUMN_GAP, 0, 0), pad_edge=False, show_header=has_header)
    for column, width in widths.items():
        table.add_column(Text(column.heading), justify=column.justify, overflow="fold", width=width)
    for record in records:
        cells = [
            Text(_format_cell(record, column, width), column.get_style(record))
            for column, width in widths.items()
        ]
        table.add_row(*cells)
    console = Console()
    console.width = max(console.width, sum(width + COLUMN_GAP for width in widths.values() if width))
    with console.capture() as capture:
        console.print(table)
    lines = [line.rstrip() for line in capture.get().splitlines()]
    print("\n".join(lines), flush=True)  # through `sys.stdout`, so that it appears above a progress bar


def _format_cell(record: OutputRecord, column: Column, width: int | None) -> str:
    cell = column.get_cell(record)
    if column.get_short_cell and width and len(str(cell)) > width:
        cell = column.get_short_cell(record)
    return make_printable("-" if cell is None else cell)


def _format_match(match: OutputRecord | None, *, with_score: bool) -> str | None:
    if match is None:
        return None
    if not match["name"]:
        return f"? (near {match['nearest']})"
    name = match.get("common_name") or match["name"]
    return f"{name} ({match['score']:.2f})" if with_score else str(name)


def _create_match_column(key: str, preferred_width: int) -> Column:
    return Column(
        heading=key,
        get_cell=lambda record: _format_match(record[key], with_score=True),
        get_short_cell=lambda record: _format_match(record[key], with_score=False),
        preferred_width=preferred_width,
    )


def _format_position(event: OutputRecord) -> str:
    position = event["position"]
    if not position:
        return f"bearing {event['bearing']['degrees']:.0f}°" if event["bearing"] else "not located"
    error_text = f"{position['error_m']:.2f}" if position["error_m"] < 9.995 else f"{position['error_m']:.0f}"
    return f"{position['x']:5.1f} {position['y']:5.1f} {position['z']:4.1f} {'±' + error_text:>5}"


def _format_band(sound: OutputRecord) -> str:
    low_hz, high_hz = sound["band_hz"]
    return f"{low_hz / 1000:.1f}-{high_hz / 1000:.1f}"


# Without the optional columns, a song with a theme and a species takes exactly 80 cells.
MATCH_COLUMNS = [_create_match_column("theme", 16), _create_match_column("species", 20)]
EXTENT_COLUMNS = [
    Column(heading="start s", get_cell=lambda event: f"{event['start_s']:.2f}", width=7, justify="right"),
    Column(
        heading="dur s",
        get_cell=lambda event: f"{event['end_s'] - event['start_s']:.2f}",
        width=5,
        justify="right",
        is_optional=True,
    ),
    Column(
        heading="dB",
        get_cell=lambda event: round(event["snr_db"]),
        width=3,
        justify="right",
        is_optional=True,
    ),
]
SONG_COLUMNS = [
    *EXTENT_COLUMNS,
    Column(heading="x m   y m  z m error", get_cell=_format_position, width=22, justify="right"),
    Column(heading="bird", get_cell=itemgetter("individual"), width=7),
    *MATCH_COLUMNS,
]
RECORDING_COLUMN = Column(
    heading="recording",
    get_cell=lambda sound: sound["recording"] and PurePath(sound["recording"]).name,
    width=9,
)
BAND_COLUMN = Column(heading="kHz", get_cell=_format_band, width=8, justify="right", is_optional=True)
CONFIDENCE_COLUMN = Column(
    heading="conf",
    get_cell=lambda sound: None if sound["confidence"] is None else f"{sound['confidence']:.2f}",
    width=4,
    justify="right",
)
REJECTED_SOUND_COLUMNS = [
    RECORDING_COLUMN,
    *EXTENT_COLUMNS,
    BAND_COLUMN,
    Column(heading="class", get_cell=itemgetter("class"), width=6),
    CONFIDENCE_COLUMN,
]


def select_song_columns(*, has_array: bool) -> list[Column]:
    """Return the columns of song events. Without an array, they have no position or individual."""
    if has_array:
        return SONG_COLUMNS
    return [RECORDING_COLUMN, *EXTENT_COLUMNS, BAND_COLUMN, CONFIDENCE_COLUMN, *MATCH_COLUMNS]
