"""The outbox: publish stored records, and mark each as sent only once the broker has acknowledged it."""

import math
import time

import msgspec

from station.core.events import SongEvent
from station.mqtt.client import MqttConnection, Session, format_topic
from station.mqtt.home_assistant import LatestSong
from station.mqtt.payloads import MAX_INVENTORY_SIZE, Inventory, NewTheme, Resend
from station.storage.delivery import CHECKSUM_MODULUS, DeliveryLog
from station.storage.event_store import EventStore
from station.storage.migrations import BLOCK_SIZE
from station.storage.records import RecordValue, StoredRecord

BACKLOG_WINDOW = 100  # records in flight; no others are held in memory
LIVE_WINDOW = 200
REFUSAL_DELAYS_S = (5.0, 600.0)  # before a refused topic is tried again; doubles each time


class Outbox:
    """At-least-once delivery of one store's records, with new ones ahead of the backlog."""

    def __init__(
        self, store: EventStore, connection: MqttConnection, station_id: str, *, publishes_latest: bool
    ) -> None:
        """`publishes_latest` keeps the retained `latest` topic current, for Home Assistant."""
        self.store = store
        self._delivery = DeliveryLog(store)
        self._connection = connection
        self._station_id = station_id
        self._publishes_latest = publishes_latest
        self.session: Session | None = None  # as of the last `publish_pending`
        self._in_flight: dict[int, StoredRecord[RecordValue]] = {}  # by message id
        self._live_cursor = store.get_last_number()
        self._backlog_cursor = 0  # passes refused records, so that they block no others
        self._refusals: dict[str, str] = {}  # reason codes by topic, until it accepts a message
        self._suspended_topics: set[str] = set()
        self._retry_time = 0.0
        self._retry_delay_s = REFUSAL_DELAYS_S[0]
        self._is_inventory_requested = False

    @property
    def is_sending(self) -> bool:
        """Whether any record awaits its acknowledgement."""
        return bool(self._in_flight)

    @property
    def problem(self) -> str | None:
        """The cause and remedy of a topic that the broker refuses."""
        return next(
            (describe_refusal(topic, reason) for topic, reason in sorted(self._refusals.items())), None
        )

    def publish_pending(self) -> None:
        """Record acknowledgements and fill the window, with new records ahead of the backlog."""
        self._process_acknowledgements()
        session = self._connection.session
        is_new_session = session is not self.session
        if is_new_session:
            self.session = session
            self._in_flight.clear()
        if is_new_session or (self._suspended_topics and time.monotonic() > self._retry_time):
            self._suspended_topics.clear()
            self._backlog_cursor = 0
        live_cursor = self._live_cursor
        self._live_cursor = self.store.get_last_number()
        if not session:
            return
        live_records: list[StoredRecord[RecordValue]] = []
        if live_cursor < self._live_cursor:
            _, live_records = self._fill_window(session, live_cursor, LIVE_WINDOW)
        cursor, backlog_records = self._fill_window(session, self._backlog_cursor, BACKLOG_WINDOW)
        self._backlog_cursor = cursor if self._suspended_topics else 0
        if is_new_session or any(record.kind == "song" for record in live_records + backlog_records):
            self._publish_latest()
        if self._is_inventory_requested:
            self._publish_inventory(session)

    def handle_request(self, request: Resend) -> None:
        """Act on a collector's request, if it is for this store."""
        if request.store == self.store.id:
            self._delivery.mark_unsent(request.ranges)
            self._is_inventory_requested |= request.inventory

    def compute_delivered_checksums(self) -> list[int] | None:
        """Return the store's block checksums, if the broker has every record."""
        return None if self._delivery.list_unsent(0, 1) else self._delivery.compute_checksums()

    def _process_acknowledgements(self) -> None:
        accepted = []
        while self.session and not self.session.acknowledgements.empty():
            message_id, reason = self.session.acknowledgements.get()
            record = self._in_flight.pop(message_id, None)
            if not record:
                continue
            topic = _get_topic(record)
            if not reason.is_failure:
                accepted.append(record)
                self._refusals.pop(topic, None)
                continue
            if not self._suspended_topics:
                is_repeated = topic in self._refusals
                self._retry_delay_s = (
                    min(2 * self._retry_delay_s, REFUSAL_DELAYS_S[1]) if is_repeated else REFUSAL_DELAYS_S[0]
                )
                self._retry_time = time.monotonic() + self._retry_delay_s
            self._refusals[topic] = str(reason)
            self._suspended_topics.add(topic)
        if accepted:
            self._delivery.mark_sent(accepted)

    def _fill_window(
        self, session: Session, cursor: int, window: int
    ) -> tuple[int, list[StoredRecord[RecordValue]]]:
        """Publish unsent records after the number `cursor`. Return the new cursor and the records."""
        published: list[StoredRecord[RecordValue]] = []
        if len(self._in_flight) >= window:
            return cursor, published
        # One revision of a record is in flight at a time, so that its theme is announced once.
        numbers_in_flight = {record.number for record in self._in_flight.values()}
        for record in self._delivery.list_unsent(cursor, window):
            if len(self._in_flight) >= window:
                break
            cursor = record.number
            if record.number not in numbers_in_flight and _get_topic(record) not in self._suspended_topics:
                self._publish_record(session, record)
                published.append(record)
        return cursor, published

    def _publish_record(self, session: Session, record: StoredRecord[RecordValue]) -> None:
        event = record.value
        announcement = _create_announcement(event) if isinstance(event, SongEvent) else None
        if announcement and not self._delivery.was_sent(record.number):
            # Ahead of the song, whose acknowledgement covers both.
            session.publish(format_topic(event.station, "theme"), msgspec.json.encode(announcement))
        message_id = session.publish(_get_topic(record), self._delivery.format_payload(record))
        self._in_flight[message_id] = record

    def _publish_latest(self) -> None:
        event = self.store.find_latest_song() if self._publishes_latest else None
        if event:
            payload = msgspec.json.encode(msgspec.convert(event.to_dict(), LatestSong)).decode()
            self._connection.publish_retained(format_topic(self._station_id, "latest"), payload)

    def _publish_inventory(self, session: Session) -> None:
        checksums = self.compute_delivered_checksums()
        if checksums is None:
            return
        blocks_per_range = math.ceil(len(checksums) / MAX_INVENTORY_SIZE)
        range_checksums = [
            sum(checksums[index : index + blocks_per_range]) % CHECKSUM_MODULUS
            for index in range(0, len(checksums), blocks_per_range)
        ]
        inventory = Inventory(
            store=self.store.id, range_size=blocks_per_range * BLOCK_SIZE, checksums=range_checksums
        )
        session.publish(format_topic(self._station_id, "inventory"), msgspec.json.encode(inventory))
        self._is_inventory_requested = False


def describe_refusal(topic: str, reason: object) -> str:
    """Return the cause and remedy for a refused publication on `topic`."""
    return f"the broker refuses messages on {topic} ({reason}); allow that topic in its ACL"


def _create_announcement(event: SongEvent) -> NewTheme | None:
    """Return the announcement of the theme that was created from a song, if any was."""
    if not (event.theme and event.theme.new):
        return None
    name = event.theme.name or event.theme.nearest
    return NewTheme(station=event.station, time=event.time, name=name, song=event.id)


def _get_topic(record: StoredRecord[RecordValue]) -> str:
    return format_topic(record.value.station, record.kind)
