"""Records are recovered from the raw bytes of a database and of its write-ahead log."""

import json

import pytest

from station.storage.carving import CHUNK_BYTES, PAGE_BYTES, WAL_HEADER_BYTES, carve_records
from station.storage.event_store import EventStore
from station.storage.records import Record
from support.events import make_run, make_snapshot
from support.storage import make_song_records


def make_records(padding_bytes=0):
    snapshot = make_snapshot()
    snapshot["snapshot"]["padding"] = "x" * padding_bytes
    return [
        Record.from_dict("deployment", snapshot),
        Record.from_dict("run", make_run(0, 60)),
        *make_song_records(9),
    ]


def write_files(directory, records):
    """Return the content of the write-ahead log before its checkpoint, and of the database after it."""
    with EventStore(directory, writing=True) as store:
        for record in records:
            store.put_records([record])
        wal_content = (directory / "songs.sqlite-wal").read_bytes()
    return {"songs.sqlite-wal": wal_content, "songs.sqlite": (directory / "songs.sqlite").read_bytes()}


def carve_content(directory, filename, content):
    path = directory / "damaged" / filename
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return {(record.kind, record.content) for record in carve_records(path)}


# The size of a record determines how much of it SQLite stores in the cell.
@pytest.mark.parametrize("padding_bytes", [0, 1000, 2000, 3000, 40_000])
def test_records_are_recovered_through_overflow_pages_without_a_header(tmp_path, padding_bytes):
    records = make_records(padding_bytes)
    assert len(records[0].content) > PAGE_BYTES
    expected = {(record.kind, record.content) for record in records}
    files = write_files(tmp_path, records)
    for filename, header_bytes in (("songs.sqlite", PAGE_BYTES), ("songs.sqlite-wal", WAL_HEADER_BYTES)):
        assert records[0].content.encode() not in files[filename]  # it is not contiguous
        content = bytes(header_bytes) + files[filename][header_bytes:]
        assert carve_content(tmp_path, filename, content) == expected


@pytest.mark.parametrize("has_cycle", [False, True])
def test_a_damaged_overflow_page_loses_only_its_record(tmp_path, has_cycle):
    records = make_records(40_000)
    content = bytearray(write_files(tmp_path, records)["songs.sqlite"])
    page_index = content.index(b"x" * (PAGE_BYTES - 4)) // PAGE_BYTES
    next_page_number = page_index + 1 if has_cycle else 10**6
    content[page_index * PAGE_BYTES : page_index * PAGE_BYTES + 4] = next_page_number.to_bytes(4)
    expected = {(record.kind, record.content) for record in records[1:]}
    assert carve_content(tmp_path, "songs.sqlite", content) == expected


def test_json_that_is_not_a_valid_record_is_skipped(tmp_path):
    (record,) = make_song_records(1)
    invalid_content = json.dumps(json.loads(record.content) | {"snr_db": "high"})
    content = f"{invalid_content}\0{record.content}\0{record.content[:200]}".encode()
    assert carve_content(tmp_path, "songs.sqlite", content) == {("song", record.content)}


@pytest.mark.parametrize("offset_bytes", [-1500, -500, -5, 0, 5])
def test_a_record_at_the_end_of_a_chunk_is_recovered_once(tmp_path, offset_bytes):
    (record,) = make_song_records(1)
    path = tmp_path / "songs.sqlite"
    path.write_bytes(bytes(CHUNK_BYTES + offset_bytes) + record.content.encode())
    assert [carved.content for carved in carve_records(path)] == [record.content]


def test_an_empty_file_has_no_records(tmp_path):
    assert carve_content(tmp_path, "songs.sqlite-wal", b"") == set()
