"""Publish the records of whichever store is active, and answer a collector's requests."""

import json
from collections.abc import Mapping
from contextlib import suppress
from queue import SimpleQueue

import msgspec

from station.config.schema import Config
from station.mqtt.client import MqttConnection, derive_client_id, format_topic
from station.mqtt.home_assistant import build_discovery_message
from station.mqtt.outbox import Outbox
from station.mqtt.payloads import Resend
from station.storage.delivery import CHECKSUM_MODULUS
from station.storage.event_store import EventStore
from station.storage.failover import FailoverEventStore
from station.storage.installation import compute_installation_id
from station.storage.records import Record


def create_connection(config: Config) -> MqttConnection | None:
    """Return the daemon's broker connection, not yet started, if the config has a broker."""
    if not config.mqtt:
        return None
    station_id = config.station.id
    client_id = derive_client_id(station_id, compute_installation_id(config.storage.directory))
    return MqttConnection(config.mqtt, client_id, format_topic(station_id, "status"))


class Publisher:
    """Commits records, and passes them to the active store's outbox if there is a connection."""

    def __init__(
        self, config: Config, storage: FailoverEventStore, connection: MqttConnection | None
    ) -> None:
        self._station_id = config.station.id
        self._storage = storage
        self._connection = connection
        self._uses_home_assistant = bool(config.mqtt and config.mqtt.home_assistant)
        self._outbox: Outbox | None = None
        self._requests: SimpleQueue[bytes] = SimpleQueue()
        if connection:
            connection.subscribe(format_topic(self._station_id, "resend"), self._requests.put)
        if connection and self._uses_home_assistant:
            topic, discovery = build_discovery_message(self._station_id)
            connection.publish_retained(topic, json.dumps(msgspec.to_builtins(discovery)))

    @property
    def is_sending(self) -> bool:
        """Whether any record awaits its acknowledgement."""
        return bool(self._outbox and self._outbox.is_sending)

    @property
    def has_pending_work(self) -> bool:
        """Whether the connection has changed since the last publication, or a collector awaits an answer."""
        if not (self._connection and self._outbox):
            return False
        return self._outbox.session is not self._connection.session or not self._requests.empty()

    @property
    def problem(self) -> str | None:
        """The cause and remedy of a topic that the broker refuses."""
        return self._outbox.problem if self._outbox else None

    def put_record(self, record: Record, metadata: Mapping[str, object] | None = None) -> None:
        """Commit a record, and publish it."""
        self._storage.put_record(record, metadata)
        self.publish_pending()

    def publish_pending(self) -> None:
        """Record acknowledgements, and publish unsent records."""
        with self._storage.use_active_store() as store:
            outbox = self._get_outbox(store)
            if outbox:
                outbox.publish_pending()

    def serve_requests(self) -> None:
        """Queue the records that collectors have asked for. Invalid requests are ignored."""
        with self._storage.use_active_store() as store:
            outbox = self._get_outbox(store)
            for _ in range(self._requests.qsize()):
                with suppress(msgspec.DecodeError, RecursionError):
                    request = msgspec.json.decode(self._requests.get(), type=Resend)
                    if outbox:
                        outbox.handle_request(request)

    def compute_delivery(self) -> tuple[str, int] | None:
        """Return the last serial and the checksum of the store on disk, if the broker has all of it."""
        with self._storage.use_active_store() as store:
            outbox = self._get_outbox(store) if self._storage.is_persistent else None
            checksums = outbox.compute_delivered_checksums() if outbox else None
            if checksums:
                return f"{store.id}/{store.get_last_number()}", sum(checksums) % CHECKSUM_MODULUS
        return None

    def _get_outbox(self, store: EventStore) -> Outbox | None:
        """Each store that becomes active gets a new outbox."""
        if self._connection and not (self._outbox and self._outbox.store is store):
            self._outbox = Outbox(
                store, self._connection, self._station_id, publishes_latest=self._uses_home_assistant
            )
        return self._outbox
