"""Helpers for tests of the store and its delivery: records, raw SQL, and fakes of the broker and the time."""

import itertools
import json
import shutil
import sqlite3
from contextlib import closing
from queue import SimpleQueue

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from station.core.constants import SAMPLE_RATE_HZ
from station.storage.records import Record
from support.commands import REPOSITORY_ROOT
from support.events import make_event
from support.scenes import record_three_birds

RELEASE_DIRECTORY = REPOSITORY_ROOT / "tests/released/3421b8f"
ACCEPTED = ReasonCode(PacketTypes.PUBACK)
NOT_AUTHORIZED = ReasonCode(PacketTypes.PUBACK, "Not authorized")


def make_song_records(count, prefix="song", **changes):
    """Return the records of unlocated songs, with the ids `prefix`-1 to `prefix`-`count`."""
    event = make_event(0, None, **changes)
    return [Record.from_dict("song", event | {"id": f"{prefix}-{index + 1}"}) for index in range(count)]


def make_untrusted_clock(uptime_s, boot="offline-boot"):
    """Return the `clock` field of a record from a boot without a trusted time."""
    return {"boot": boot, "uptime_s": uptime_s, "sample": 0, "trusted": False, "source": None}


def record_first_song():
    """Return the first 5 s of `record_three_birds`, which hold one song of theme 0."""
    return record_three_birds()[:, : 5 * SAMPLE_RATE_HZ]


def copy_released_store(target):
    """Copy the storage directory that an earlier release wrote, and return `target`."""
    return shutil.copytree(RELEASE_DIRECTORY / "store", target)


def execute_sql(path, statement):
    """Commit a statement on a database file, and return its rows."""
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def count_unsent(harness):
    """Return how many of the daemon's records the broker has not acknowledged."""
    return harness.query_store("SELECT count(*) FROM records WHERE NOT sent")[0][0]


class FakeTime:
    """Replaces a module's `time`. It advances only when `now_s` is changed."""

    def __init__(self, now_s=1000.0):
        self.now_s = now_s

    def monotonic(self):
        """Return `now_s`."""
        return self.now_s

    def time(self):
        """Return `now_s`."""
        return self.now_s


class FakeSession:
    """An MQTT session that records its messages, and acknowledges them on request."""

    def __init__(self):
        self.acknowledgements = SimpleQueue()
        self.messages = []  # (topic, payload)
        self._message_ids = itertools.count(1)
        self._unacknowledged = []  # (message id, topic)

    def publish(self, topic, payload):
        """Record a message, and return its id."""
        message_id = next(self._message_ids)
        self.messages.append((topic, payload))
        self._unacknowledged.append((message_id, topic))
        return message_id

    def acknowledge_messages(self, count=None, refused_subtopic=None):
        """Acknowledge the oldest `count` unacknowledged messages, or all of them."""
        for message_id, topic in self._unacknowledged[:count]:
            is_refused = topic.rpartition("/")[2] == refused_subtopic
            self.acknowledgements.put((message_id, NOT_AUTHORIZED if is_refused else ACCEPTED))
        del self._unacknowledged[:count]

    def list_payloads(self, subtopic):
        """Return the decoded messages on one of the topics of the station "rig"."""
        return [
            json.loads(payload) for topic, payload in self.messages if topic == f"chingolo/rig/{subtopic}"
        ]


class FakeConnection:
    """An `MqttConnection` with a `FakeSession`."""

    def __init__(self):
        self.session = FakeSession()
        self.receivers = {}  # by topic
        self.retained_messages = []  # (topic, decoded payload)

    def subscribe(self, topic, receive, with_retained=False):
        """Record the receiver of a topic."""
        self.receivers[topic] = receive

    def publish_retained(self, topic, payload):
        """Record a retained message."""
        self.retained_messages.append((topic, json.loads(payload)))
