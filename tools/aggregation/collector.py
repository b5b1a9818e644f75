"""Replicate many stations from a broker into one store, each record exactly once.

A message is acknowledged only after it is committed. `replica` recovers the messages that the broker drops.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import msgspec
from paho.mqtt.client import MQTTMessage

from station.config.schema import MqttConfig
from station.core.errors import InputError
from station.core.events import EVENT_SCHEMA_VERSION
from station.core.text import make_printable
from station.mqtt.client import create_client, format_topic
from station.mqtt.payloads import MAX_PAYLOAD_BYTES, Inventory, Resend, Status
from station.storage.delivery import DeliveryLog
from station.storage.directory_lock import acquire_directory_lock
from station.storage.event_store import COLLECTOR_KEY, OPENED_KEY
from station.storage.records import RECORD_TYPES, Record
from station_tools.aggregation.replica import SERIAL_PATTERN, Receipt, ReplicaStore

log = logging.getLogger(__name__)

BATCH_SIZE = 2000
REVISION_LIMIT = 2**53  # of the integers that every JSON parser reads exactly
IDLE_TIMEOUT_S = 0.2


class MessageProcessor:
    """Applies the stations' messages to the store, and publishes the requests that keep it complete."""

    def __init__(self, store: ReplicaStore, publish: Callable[[str, bytes], object]) -> None:
        self._store = store
        self._publish = publish
        self._pending: list[tuple[Record, Receipt | None]] = []
        self._last_warning = ""

    def process_messages(self, messages: Sequence[MQTTMessage]) -> int:
        """Commit a batch, and return the number of songs in it."""
        song_count = 0
        for message in messages:
            _, station_id, subtopic = message.topic.split("/")
            try:
                self._process_message(station_id, subtopic, message)
                song_count += subtopic == "song"
            except (ValueError, RecursionError) as error:
                warning = f"Ignored a message on {make_printable(message.topic)}: {make_printable(error)}."
                if warning != self._last_warning:
                    log.warning("%s", warning)
                self._last_warning = warning
        self._commit_pending()
        return song_count

    def _process_message(self, station_id: str, subtopic: str, message: MQTTMessage) -> None:
        fields = msgspec.json.decode(message.payload[:MAX_PAYLOAD_BYTES])
        if subtopic in RECORD_TYPES:
            record, serial = _parse_record(station_id, subtopic, fields)
            self._pending.append((record, Receipt.from_payload(serial, bytes(message.payload))))
            return
        self._commit_pending()  # checksums describe the messages before them
        if subtopic == "inventory":
            request = self._check_inventory(station_id, msgspec.convert(fields, Inventory))
        else:
            status = msgspec.convert(fields, Status)
            if status.installation and status.other_installation:
                with self._store.database:
                    self._store.station_ids.separate_installations(
                        station_id, status.other_installation, status.installation
                    )
            request = self._check_status(status, message.retain)
        if request:
            self._publish(format_topic(station_id, "resend"), msgspec.json.encode(request))

    def _check_status(self, status: Status, is_retained: bool) -> Resend | None:
        """A retained status may predate revisions that the broker has dropped."""
        serial = SERIAL_PATTERN.fullmatch(status.delivered or "")
        if serial and (is_retained or status.checksum != self._store.compute_received_checksum(serial[1])):
            return Resend(store=serial[1], ranges=[], inventory=True)
        return None

    def _check_inventory(self, station_id: str, inventory: Inventory) -> Resend | None:
        request = self._store.reconcile_inventory(inventory)
        if request:
            log.info(
                "Asking %s for %d range(s) of records that differ.",
                make_printable(station_id),
                len(request.ranges),
            )
        return request

    def _commit_pending(self) -> None:
        reverted_count = self._store.put_received(self._pending)
        self._pending.clear()
        if reverted_count:
            log.warning(
                "%d songs went back to their station's earlier revision, as after a restore.", reverted_count
            )


class Collector(ExitStack):
    """Subscribes to every station, with a persistent session."""

    def __init__(self, directory: Path, config: MqttConfig) -> None:
        super().__init__()
        self.enter_context(acquire_directory_lock(directory))
        self._store = self.enter_context(closing(ReplicaStore(directory)))
        if self._store.get_metadata(OPENED_KEY):
            raise InputError(f"{directory}: is a station's own store; collect into a directory of its own")
        self._store.put_metadata(COLLECTOR_KEY, True)
        self._inbox: SimpleQueue[MQTTMessage] = SimpleQueue()
        self._connection_state = ""
        client = create_client(config, f"chingolo{self._store.id}", is_persistent=True)
        self._client = client
        self._processor = MessageProcessor(self._store, client.publish)
        client.on_connect = self._on_connect
        client.on_message = lambda _client, _data, message: self._inbox.put(message)
        client.on_connect_fail = lambda *_: self._log_state(
            "The broker at {}:{} cannot be reached".format(*config.address)
        )
        client.connect_async(*config.address)
        client.loop_start()
        self.callback(client.disconnect)

    def process_batches(self, stop_event: threading.Event) -> Iterator[int]:
        """Yield the number of songs in each batch, once it is committed."""
        while not stop_event.is_set():
            messages = []
            with suppress(Empty):
                messages.append(self._inbox.get(timeout=IDLE_TIMEOUT_S))
                while len(messages) < BATCH_SIZE:
                    messages.append(self._inbox.get_nowait())
            song_count = self._processor.process_messages(messages)
            for message in messages:
                self._client.ack(message.mid, message.qos)
            if not messages:  # a damaged record loses its receipt, so it is fetched again
                DeliveryLog(self._store).validate_blocks(time.monotonic() + IDLE_TIMEOUT_S)
            yield song_count

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        self._log_state(f"The broker refused: {reason}" if reason.is_failure else "Connected to the broker")
        self._client.subscribe(
            [(format_topic("+", subtopic), 1) for subtopic in (*RECORD_TYPES, "status", "inventory")]
        )

    def _log_state(self, state: str) -> None:
        if state != self._connection_state:
            log.info("%s.", state)
        self._connection_state = state


def _parse_record(station_id: str, kind: str, fields: object) -> tuple[Record, object]:
    """Return the record of a decoded payload, and its `serial` field. Raises ValueError."""
    serial = None
    if isinstance(fields, dict):
        serial = fields.pop("serial", None)
        if kind != "run":  # which requires it
            fields.setdefault("revision", 0)
    record = Record.from_dict(kind, fields, is_sent=True)
    value = record.value
    is_valid_revision = 0 <= value.revision < REVISION_LIMIT
    if value.station != station_id or not is_valid_revision or value.schema != EVENT_SCHEMA_VERSION:
        raise ValueError("its station, revision or schema is wrong")
    return record, serial
