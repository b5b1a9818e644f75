"""Copy a broker's messages into a temporary store, which the application then shows like any other."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, Full, Queue
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from station.config.schema import Config, DetectConfig, MqttConfig
from station.core.database import STORAGE_ERRORS
from station.core.partial_events import PartialSongEvent
from station.mqtt.client import create_client, format_topic
from station.mqtt.payloads import MAX_PAYLOAD_BYTES, Status
from station.pipeline.sites import read_array
from station.results.dataset import EventDataset
from station.storage.event_store import EventStore
from station.storage.records import Record, Snapshot
from station_tools.web.health import StatusBoard
from station_tools.web.workspace import Workspace

MAX_QUEUED_COUNT = 10_000
MAX_RECORD_COUNT = 500_000
MAX_DEPLOYMENT_COUNT = 1000
WRITE_INTERVAL_S = 0.25


class BrokerCopy:
    """Validates messages in the network thread, and stores them in batches."""

    def __init__(self, directory: Path) -> None:
        self.statuses = StatusBoard()
        self._directory = directory
        self._records: Queue[Record] = Queue(MAX_QUEUED_COUNT)
        self._deployment_ids: set[str] = set()
        EventStore(directory, writing=True).close()

    def receive_message(self, topic: str, payload: bytes, *, is_retained: bool) -> None:
        """Accept a song or a status. An invalid one is ignored."""
        _, station_id, subtopic = topic.split("/")
        with suppress(msgspec.DecodeError, ValueError, RecursionError, Full):
            fields = json.loads(payload[:MAX_PAYLOAD_BYTES])
            if subtopic == "song":
                msgspec.convert(fields, PartialSongEvent)  # which bounds the numbers
                self._records.put_nowait(Record.from_dict("song", fields))
            else:
                status = msgspec.convert(fields, Status)
                self.statuses.set_status(station_id, status, is_retained=is_retained)
                self._add_deployment(station_id, status)

    def write_pending(self) -> None:
        """Store the queued records, up to MAX_RECORD_COUNT in all."""
        records: list[Record] = []
        with suppress(Empty):
            while len(records) < MAX_QUEUED_COUNT:
                records.append(self._records.get_nowait())
        if not records:
            return
        try:
            with EventStore(self._directory, writing=True) as store:
                if store.get_last_number() < MAX_RECORD_COUNT:
                    store.put_records(records)
                else:
                    self.statuses.broker_problem = (
                        f"Only {MAX_RECORD_COUNT:,} songs are shown; restart the command"
                    )
        except STORAGE_ERRORS as error:
            self.statuses.broker_problem = f"Songs cannot be stored: {error}"

    def _add_deployment(self, station_id: str, status: Status) -> None:
        """A deployment's snapshot is published only once, but each status repeats what the map needs."""
        is_new = (
            status.deployment not in self._deployment_ids and len(self._deployment_ids) < MAX_DEPLOYMENT_COUNT
        )
        if not (status.deployment and is_new):
            return
        snapshot = {
            "station": {"id": station_id, "site": status.site},
            "array": {"microphones": status.microphones},
            "detect": msgspec.to_builtins(DetectConfig()),
        }
        read_array(snapshot)  # raises ValueError for an invalid array
        self._records.put_nowait(
            Record.from_value(Snapshot(id=status.deployment, station=station_id, snapshot=snapshot))
        )
        self._deployment_ids.add(status.deployment)


@contextmanager
def open_broker_workspace(config: Config) -> Iterator[Workspace]:
    """Yield a workspace with every station's status, and the songs that are published from now on."""
    assert config.mqtt
    stop_event = threading.Event()
    with TemporaryDirectory(prefix="chingolo-watch-") as directory:
        copy = BrokerCopy(Path(directory))

        def write_periodically() -> None:
            while not stop_event.wait(WRITE_INTERVAL_S):
                copy.write_pending()

        writer = threading.Thread(target=write_periodically)
        client = _create_subscriber(copy, config.mqtt)
        writer.start()
        client.loop_start()
        try:
            with Workspace(EventDataset(Path(directory), config), broker_statuses=copy.statuses) as workspace:
                yield workspace
        finally:
            client.disconnect()
            stop_event.set()
            writer.join()


def _create_subscriber(copy: BrokerCopy, config: MqttConfig) -> Client:
    host, port = config.address
    statuses = copy.statuses

    def on_connect(client: Client, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any) -> None:
        statuses.broker_problem = f"The broker refused: {reason}" if reason.is_failure else None
        client.subscribe([(format_topic("+", subtopic), 0) for subtopic in ("song", "status")])

    def on_message(_client: Client, _data: Any, message: MQTTMessage) -> None:
        copy.receive_message(message.topic, bytes(message.payload), is_retained=message.retain)

    def on_connection_failure(*_: Any) -> None:
        statuses.broker_problem = statuses.broker_problem or f"The broker at {host}:{port} cannot be reached"

    client = create_client(config)
    client.on_connect = on_connect
    client.on_message = on_message
    client.on_disconnect = on_connection_failure
    client.on_connect_fail = on_connection_failure
    client.connect_async(host, port)
    return client
