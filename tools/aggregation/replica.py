"""The collector's store, and its half of the checksum protocol that keeps it equal to the stations'.

Each record has a receipt per store: the serial and the CRC-32 of the message that it came from. A station's
status states the sum of its payloads' CRCs. If the receipts' sum differs, the collector asks for the
inventory, which has a sum per range of serials, and then for the records of the ranges that differ. This
repairs dropped messages, dropped revisions and serials that a restored backup has reused alike.
"""

import itertools
import json
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from station.mqtt.payloads import MAX_RANGE_COUNT, Inventory, Resend
from station.storage.delivery import CHECKSUM_MODULUS
from station.storage.event_store import EventStore
from station.storage.records import Record, Run
from station_tools.aggregation.station_ids import StationIdResolver

SERIAL_PATTERN = re.compile(r"([0-9a-f]{1,32})/([0-9]{1,15})")


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """The message that a record came from."""

    store: str
    serial: int
    checksum: int

    @classmethod
    def from_payload(cls, serial: object, payload: bytes) -> Self | None:
        """Return None for a message without a valid serial, such as another program's."""
        fields = SERIAL_PATTERN.fullmatch(str(serial))
        return cls(store=fields[1], serial=int(fields[2]), checksum=zlib.crc32(payload)) if fields else None


class ReplicaStore(EventStore):
    """An event store with a receipt for each record."""

    def __init__(self, directory: Path | None) -> None:
        super().__init__(directory, writing=True)
        self.station_ids = StationIdResolver(self)

    def put_received(self, messages: Iterable[tuple[Record, Receipt | None]]) -> int:
        """Commit records in the order of arrival. Return how many songs went back to an earlier revision.

        A station is the authority on its records, so its latest message wins whatever the revision. A repeat
        of the same message changes nothing, which preserves `reprocess --save` on this store.
        """
        reverted_count = 0
        stations_with_runs = set()
        with self.database:
            for record, receipt in messages:
                if receipt:
                    reverted_count += self._write_received(
                        self.station_ids.resolve_record(record, receipt.store), receipt
                    )
                else:
                    self.write_record(record)
                if record.kind == "run":
                    stations_with_runs.add(record.value.station)
            for station_id in stations_with_runs:
                self.station_ids.separate_simultaneous_runs(station_id)
        return reverted_count

    def compute_received_checksum(self, store_id: str) -> int:
        """Return what the `checksum` in a station's status should be."""
        query = "SELECT sum(checksum) FROM receipts WHERE store = ? AND serial NOT NULL"
        return int(self.fetch_value(query, store_id) or 0) % CHECKSUM_MODULUS

    def reconcile_inventory(self, inventory: Inventory) -> Resend | None:
        """Invalidate the receipts of the ranges that differ from `inventory`, and request those ranges."""
        size = inventory.range_size
        query = (
            "SELECT serial / ?, sum(checksum) FROM receipts WHERE store = ? AND serial NOT NULL GROUP BY 1"
        )
        received = dict(self.database.execute(query, (size, inventory.store)))
        expected = dict(enumerate(inventory.checksums))
        differing = sorted(
            index
            for index in received.keys() | expected.keys()
            if received.get(index, 0) % CHECKSUM_MODULUS != expected.get(index, 0)
        )
        with self.database as database:
            database.executemany(
                "UPDATE receipts SET serial = NULL WHERE store = ? AND serial BETWEEN ? AND ?",
                [(inventory.store, index * size, (index + 1) * size - 1) for index in differing],
            )
        requested = (index for index in differing if expected.get(index))
        ranges = [
            (max(1, index * size), (index + 1) * size - 1)
            for index in itertools.islice(requested, MAX_RANGE_COUNT)
        ]
        return Resend(store=inventory.store, ranges=ranges) if ranges else None

    def _write_received(self, record: Record, receipt: Receipt) -> bool:
        """Return whether a song went back to an earlier revision."""
        query = """
            SELECT records.number, checksum, revision
            FROM records LEFT JOIN receipts ON receipts.number = records.number AND store = ?
            WHERE kind = ? AND id = ? AND station = ?
        """
        key = receipt.store, record.kind, record.value.id, record.value.station
        number, checksum, revision = self.database.execute(query, key).fetchone() or (None, None, 0)
        is_changed = checksum != receipt.checksum
        if is_changed:
            if number:
                record = self._keep_longer_run(record, number)
            number = self.write_record(record, overwrite=True)
        self.database.execute(
            "UPDATE receipts SET serial = NULL WHERE store = ? AND serial = ?",
            (receipt.store, receipt.serial),
        )
        self.database.execute(
            "INSERT INTO receipts VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET serial = excluded.serial, checksum = excluded.checksum",
            (number, receipt.store, receipt.serial, receipt.checksum),
        )
        return is_changed and record.kind == "song" and record.value.revision < revision

    def _keep_longer_run(self, record: Record, number: int) -> Record:
        """Songs that a restored station has lost stay here, so their listening effort must stay too."""
        if not isinstance(record.value, Run):
            return record
        for stored in self.select_records("number = ?", number):
            if stored.value.seconds > record.value.seconds:
                effort = {key: getattr(stored.value, key) for key in ("seconds", "dropouts", "ended_by")}
                return Record.from_dict("run", json.loads(record.content) | effort, is_sent=True)
        return record
