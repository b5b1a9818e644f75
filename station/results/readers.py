"""Read song events from a store, a JSON Lines file or a directory of Parquet files."""

import logging
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from pathlib import Path

import msgspec

from station.core.errors import InputError
from station.core.events import SongEvent
from station.core.partial_events import AnySongEvent, PartialSongEvent, is_within_limits
from station.core.tables import UNDECODABLE, open_text
from station.storage.records import StoredRecord

log = logging.getLogger(__name__)

MAX_LINE_LENGTH = 100_000
PARQUET_BATCH_SIZE = 5000
PARTIAL_DECODER = msgspec.json.Decoder(PartialSongEvent)  # also checks the ranges of the values
COMPLETE_DECODER = msgspec.json.Decoder(SongEvent)


class EventDetail(Enum):
    """The type into which events are decoded."""

    PARTIAL = auto()  # always `PartialSongEvent`, which keeps each number as it was written
    AVAILABLE = auto()  # `SongEvent`, unless a field is missing, as in another program's events
    COMPLETE = auto()  # always `SongEvent`; a missing field is an InputError


def read_stored_events(
    records: Iterable[StoredRecord[SongEvent]], path: Path, detail: EventDetail
) -> Iterator[tuple[int, AnySongEvent]]:
    """Yield each record's number and event. One with a value out of range is logged and skipped."""
    for record in records:
        if not is_within_limits(record.value):
            log.warning("%s: song number %d is left out, since a value is out of range.", path, record.number)
        elif detail is EventDetail.PARTIAL:
            yield record.number, PARTIAL_DECODER.decode(record.content)
        else:
            yield record.number, record.value


def read_event_file(path: Path, detail: EventDetail) -> Iterator[tuple[int, AnySongEvent]]:
    """Yield the line number and latest revision of each event, since MQTT may deliver one more than once."""
    line_numbers = _find_latest_revisions(path)
    for line_number, line in _read_numbered_lines(path):
        if line_number not in line_numbers:
            continue
        if detail is EventDetail.PARTIAL:
            yield line_number, _decode_partial_event(line, path, line_number)
            continue
        event: AnySongEvent
        try:
            event = COMPLETE_DECODER.decode(line)
        except msgspec.DecodeError as error:
            event = _decode_partial_event(line, path, line_number)
            if detail is EventDetail.COMPLETE:
                raise InputError(f"{path}: song {event.id}: {error}; give complete events") from None
        yield line_number, event


def _find_latest_revisions(path: Path) -> set[int]:
    """Validate every line, and return the first line number of each song's highest revision."""
    revisions: dict[str, int] = {}
    line_numbers: dict[str, int] = {}
    for line_number, line in _read_numbered_lines(path):
        event = _decode_partial_event(line, path, line_number)
        if event.revision > revisions.get(event.id, -1):
            revisions[event.id] = event.revision
            line_numbers[event.id] = line_number
    return set(line_numbers.values())


def _decode_partial_event(line: str, path: Path, line_number: int) -> PartialSongEvent:
    try:
        return PARTIAL_DECODER.decode(line)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{path}, line {line_number}: not a song event ({error}); "
            "give the JSON Lines that station analyze prints"
        ) from None


def _read_numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its number."""
    lines = _read_parquet_lines(path) if path.is_dir() else _read_text_lines(path)
    return ((line_number, line) for line_number, line in enumerate(lines, 1) if line.strip())


def _read_text_lines(path: Path) -> Iterator[str]:
    with open_text(path) as file:
        try:
            for line_number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), 1):
                if not line.isascii() and UNDECODABLE.search(line):
                    raise InputError(f"{path}, line {line_number}: not UTF-8 text; save the file as UTF-8")
                yield line
        except UnicodeError as error:
            raise InputError(f"{path}: invalid text ({error}); save the file as UTF-8") from None


def _read_parquet_lines(directory: Path) -> Iterator[str]:
    from pyarrow import ArrowException, parquet  # only the tools extra has it

    for path in sorted(directory.glob("*.parquet")):
        try:
            for batch in parquet.ParquetFile(path).iter_batches(PARQUET_BATCH_SIZE, columns=["event"]):
                yield from batch["event"].to_pylist()
        except (ArrowException, KeyError):
            raise InputError(
                f"{path}: not a complete file of station-tools archive; run that again"
            ) from None
