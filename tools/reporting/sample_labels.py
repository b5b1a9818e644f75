"""A validation sample's labels: those typed into its two tables, and those given in the web application.

The application has a file of its own, so that it never rewrites a user's table. A table's label prevails.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from station.core.errors import InputError
from station.core.outputs import write_atomically
from station.core.tables import Row, read_rows
from station.identification.library import normalize_name
from station.storage.clip_store import MINUTE_S
from station_tools.reporting.sample_key import MINUTE_TABLE_FILENAME, SONG_TABLE_FILENAME, SampleKey

PAGE_LABELS_FILENAME = "labels.json"
MAX_ONSET_COUNT = 1000  # in one minute
POSITIVE_LABELS = {"yes", "y", "1", "true", "bird", "song"}
NEGATIVE_LABELS = {"no", "n", "0", "false"}
NO_SONG_LABELS = {"none", "no", "-"}
ONSET_SEPARATOR = re.compile(r"[,;]?\s+|;")  # a comma without a space is a decimal mark

Onsets = Annotated[
    list[Annotated[float, msgspec.Meta(ge=0, le=MINUTE_S)]], msgspec.Meta(max_length=MAX_ONSET_COUNT)
]


class SongLabel(msgspec.Struct, frozen=True, kw_only=True):
    """What a user heard in one song file."""

    is_bird: bool
    theme: str | None = None


class SampleLabels(msgspec.Struct, frozen=True, kw_only=True):
    """The labels by filename. The field names are those of labels.json."""

    songs: dict[str, SongLabel] = {}
    minutes: dict[str, Onsets] = {}  # in seconds from the start of the minute
    format: Literal[1] = 1


def read_labels(directory: Path, key: SampleKey) -> SampleLabels:
    """Return the labels from both sources."""
    page_labels = read_page_labels(directory, key)
    table_labels = read_table_labels(directory, key)
    return SampleLabels(
        songs=page_labels.songs | table_labels.songs, minutes=page_labels.minutes | table_labels.minutes
    )


def read_table_labels(directory: Path, key: SampleKey) -> SampleLabels:
    """Return the labels in songs.csv and minutes.csv."""
    minute_rows = _read_labelled_rows(directory / MINUTE_TABLE_FILENAME, key.minutes, "starts_s")
    return SampleLabels(
        songs=read_song_table(directory, key),
        minutes={filename: _parse_onsets(row) for filename, row in minute_rows},
    )


def read_song_table(directory: Path, key: SampleKey) -> dict[str, SongLabel]:
    """Return the labels in songs.csv."""
    rows = _read_labelled_rows(directory / SONG_TABLE_FILENAME, key.songs, "bird", "theme")
    return {filename: _parse_song_label(row) for filename, row in rows}


def read_page_labels(directory: Path, key: SampleKey) -> SampleLabels:
    """Return the labels that were given in the web application."""
    path = directory / PAGE_LABELS_FILENAME
    try:
        labels = (
            msgspec.json.decode(path.read_bytes(), type=SampleLabels) if path.exists() else SampleLabels()
        )
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}; restore it, or delete it and label again") from None
    if not (labels.songs.keys() <= key.songs.keys() and labels.minutes.keys() <= key.minutes.keys()):
        raise InputError(f"{path}: is of another sample; move it away")
    return labels


def write_page_labels(directory: Path, labels: SampleLabels) -> None:
    """Replace the web application's labels atomically."""
    with write_atomically(directory / PAGE_LABELS_FILENAME) as temporary_path:
        temporary_path.write_bytes(msgspec.json.format(msgspec.json.encode(labels)))


def _read_labelled_rows(
    path: Path, clip_ids: Mapping[str, object], label_column: str, *optional_columns: str
) -> Iterator[tuple[str, Row]]:
    """Yield each row whose `label_column` is not empty, after its filename."""
    headings = {column: [column.replace("_", "")] for column in ("file", label_column, *optional_columns)}
    labelled_filenames = set()
    for row in read_rows(path, headings, ["file", label_column]):
        if not row.get_text(label_column):
            continue
        filename = row.get_text("file").lower()
        if filename not in clip_ids or filename in labelled_filenames:
            raise InputError(
                f"{row.location}: {filename!r} is not in the sample, or is duplicated; keep one row per file"
            )
        labelled_filenames.add(filename)
        yield filename, row


def _parse_song_label(row: Row) -> SongLabel:
    label = row.get_text("bird").lower()
    if label not in POSITIVE_LABELS | NEGATIVE_LABELS:
        raise InputError(f"{row.location}: bird is {label!r}; write yes or no")
    theme = row.get_text("theme")
    return SongLabel(is_bird=label in POSITIVE_LABELS, theme=normalize_name(theme) if theme else None)


def _parse_onsets(row: Row) -> list[float]:
    """Return the onsets in the cell `starts_s`, in seconds from the start of the minute."""
    text = row.get_text("starts_s")
    if text.lower() in NO_SONG_LABELS:
        return []
    onsets_s = [
        Row(location=row.location, cells={"starts_s": token}).parse_number("starts_s", (0, MINUTE_S))
        for token in ONSET_SEPARATOR.split(text)
    ]
    if not all(0 <= onset_s <= MINUTE_S for onset_s in onsets_s):
        raise InputError(f"{row.location}: a start lies outside the minute; write seconds from 0 to 60")
    return onsets_s
