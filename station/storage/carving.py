"""Find records in the raw bytes of an event store whose tables SQLite cannot read.

A record is ASCII JSON. One that exceeds a page, as a deployment snapshot does, continues in a linked list of
overflow pages (https://www.sqlite.org/fileformat2.html, "Cell Payload Overflow Pages" and "WAL File Format").
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from station.storage.records import RECORD_TYPES, Record

RECORD_START = re.compile(rb'\{"(schema": \d+, "id|id": "[^"]{1,64}", "station)": ')
PRINTABLE_ASCII = re.compile(rb"[ -~]*")
PAGE_BYTES = 4096
CHUNK_BYTES = 256 * PAGE_BYTES
PAGE_NUMBER_BYTES = 4
WAL_HEADER_BYTES = 32
WAL_FRAME_HEADER_BYTES = 24
MAX_OVERFLOW_PAGES = 25


def carve_records(path: Path) -> Iterator[Record]:
    """Yield the valid records in a database file or its write-ahead log. A record may repeat."""
    with path.open("rb") as file:

        def read_bytes(offset: int, count: int) -> bytes:
            file.seek(offset)
            return file.read(count)

        size_bytes = path.stat().st_size
        read_page = _create_page_reader(read_bytes, size_bytes, is_wal=path.name.endswith("-wal"))
        for offset in range(0, size_bytes, CHUNK_BYTES):
            chunk = read_bytes(
                offset, CHUNK_BYTES + PAGE_BYTES
            )  # with all of the last cell that starts in it
            for start in map(re.Match.start, RECORD_START.finditer(chunk)):
                if start >= CHUNK_BYTES:
                    break
                cell = chunk[start : start + PAGE_BYTES]
                record = _parse_record(cell) or _parse_record(_join_overflow_pages(cell, read_page))
                if record:
                    yield record


def _create_page_reader(
    read_bytes: Callable[[int, int], bytes], size_bytes: int, *, is_wal: bool
) -> Callable[[int], bytes]:
    """Return a function from a page number to that page's latest content, which is empty if it is absent."""
    if not is_wal:
        # A damaged page number may exceed the file system's largest offset.
        return lambda number: read_bytes(min((number - 1) * PAGE_BYTES, size_bytes), PAGE_BYTES)
    frame_starts = range(WAL_HEADER_BYTES, size_bytes, WAL_FRAME_HEADER_BYTES + PAGE_BYTES)
    offsets = {
        int.from_bytes(read_bytes(start, PAGE_NUMBER_BYTES)): start + WAL_FRAME_HEADER_BYTES
        for start in frame_starts
    }
    return lambda number: read_bytes(offsets.get(number, size_bytes), PAGE_BYTES)


def _join_overflow_pages(cell: bytes, read_page: Callable[[int], bytes]) -> bytes:
    """The text in the cell ends at the first page number, whose high byte is not printable."""
    local_length = len(PRINTABLE_ASCII.findall(cell)[0])
    parts = [cell[:local_length]]
    page_number = int.from_bytes(cell[local_length : local_length + PAGE_NUMBER_BYTES])
    while page_number and len(parts) <= MAX_OVERFLOW_PAGES:
        page = read_page(page_number)
        page_number = int.from_bytes(page[:PAGE_NUMBER_BYTES])
        parts.append(page[PAGE_NUMBER_BYTES:])
    return b"".join(parts)


def _parse_record(content: bytes) -> Record | None:
    """Return the record at the start of `content`, whatever follows it."""
    try:
        fields, _ = json.JSONDecoder().raw_decode(content.decode("latin-1"))
    except (ValueError, RecursionError):
        return None
    for kind in RECORD_TYPES:
        with suppress(ValueError):
            return Record.from_dict(kind, fields)
    return None
