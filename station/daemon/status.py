"""Report the daemon's status to the broker, the log, systemd and `station doctor`."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import msgspec
import numpy as np

from station.audio.channel_health import compute_levels_dbfs, find_channel_faults
from station.config.schema import Config
from station.core.arrays import FloatArray
from station.core.channel_faults import ChannelFault
from station.core.constants import SAMPLE_RATE_HZ
from station.daemon.id_monitor import StationIdMonitor
from station.daemon.notifications import get_doctor_address, has_receiver, notify_systemd, send_datagram
from station.mqtt.client import MqttConnection, format_topic
from station.mqtt.payloads import Status

log = logging.getLogger(__name__)

HEARTBEAT_INTERVAL_S = 60.0
DEFER_BACKLOG_S = 3.0  # with more unread audio than this, identification is deferred
MIN_MEASURED_SAMPLES = SAMPLE_RATE_HZ // 2  # of the latest audio; the doctor's tap test gets all of it
FAULT_DEBOUNCE_COUNT = 6  # consecutive reports that must agree before a channel fault is set or cleared

Levels = list[tuple[float, float]]  # RMS and peak of each microphone, in dBFS


@dataclass(frozen=True, kw_only=True)
class LevelReport:
    """What `station doctor` receives for each interval of audio."""

    status: Status
    levels_dbfs: Levels = field(default_factory=list)  # empty if no audio has arrived
    channel_faults: dict[int, ChannelFault] = field(default_factory=dict)


class StatusReporter:
    """Holds the status, and derives its channel faults from the audio."""

    def __init__(self, config: Config, deployment_id: str, connection: MqttConnection | None) -> None:
        self._id_monitor = StationIdMonitor(config, connection)
        self.status = Status(
            installation=self._id_monitor.installation_id,
            state="starting",
            deployment=deployment_id,
            site=config.station.site,
            microphones=config.array.microphones,
        )
        self._connection = connection
        self._doctor_address = get_doctor_address(config.storage.directory)
        self._topic = format_topic(config.station.id, "status")
        self._last_summary = summarize_status(self.status)
        self._last_publish_time = -math.inf
        self._is_delivery_due = False
        self._reported_state = self.status.state
        self._has_doctor = False
        self._blocks: deque[FloatArray] = deque()  # the latest since the last report
        self._fault_history: deque[dict[int, ChannelFault]] = deque(maxlen=FAULT_DEBOUNCE_COUNT)
        self._channel_faults: dict[int, ChannelFault] = {}

    def update_status(self, **changes: Any) -> None:
        """Change fields of the status. They are published by the next `report_status`."""
        if any(getattr(self.status, name) != value for name, value in changes.items()):
            self.status = replace(self.status, **changes)

    def is_report_awaited(self) -> bool:
        """Return whether the state has changed, a channel fault is unconfirmed, or the doctor listens."""
        has_unconfirmed_fault = bool(self._fault_history) and self._fault_history[-1] != self._channel_faults
        self._has_doctor = has_receiver(self._doctor_address)
        return (
            self.status.state != self._reported_state
            or (has_unconfirmed_fault and self.status.state == "listening")
            or self._has_doctor
        )

    def observe_block(self, block: FloatArray, dropout_count: int) -> None:
        """Buffer a block of shape (microphones, samples) for the next level measurement."""
        self._blocks.append(block)
        later_sample_count = sum(buffered.shape[1] for buffered in self._blocks) - self._blocks[0].shape[1]
        while later_sample_count >= MIN_MEASURED_SAMPLES and not self._has_doctor:
            self._blocks.popleft()
            later_sample_count -= self._blocks[0].shape[1]
        self.update_status(state="listening", problem=None, dropouts=dropout_count)

    def report_status(self, now: datetime, compute_delivery: Callable[[], tuple[str, int] | None]) -> None:
        """Report, and reset systemd's watchdog. Call it from the capture loop, so that a stall shows."""
        self._reported_state = self.status.state
        levels_dbfs = self._measure_channels()
        conflict = self._id_monitor.find_conflict()
        self.update_status(
            id_problem=conflict and conflict.problem, other_installation=conflict and conflict.installation_id
        )
        status = replace(self.status, time=now)
        summary = summarize_status(status)
        has_changed = summary != self._last_summary
        self._last_summary = summary
        if has_changed:
            log.info("%s", summary)
        is_due = has_changed or time.monotonic() - self._last_publish_time > HEARTBEAT_INTERVAL_S
        if self._connection and (is_due or self._is_delivery_due):
            # A status without the checksum is followed by one with it, as soon as the outbox is empty.
            delivered, checksum = compute_delivery() or (None, None)
            self._is_delivery_due = delivered is None
            if is_due or delivered:
                self._last_publish_time = time.monotonic()
                payload = msgspec.json.encode(replace(status, delivered=delivered, checksum=checksum))
                self._connection.publish_retained(self._topic, payload.decode())
        notify_systemd(f"WATCHDOG=1\nSTATUS={' '.join(summary.split())}")
        report = LevelReport(status=status, levels_dbfs=levels_dbfs, channel_faults=self._channel_faults)
        send_datagram(self._doctor_address, msgspec.json.encode(report))

    def _measure_channels(self) -> Levels:
        """Consume the observed blocks, and update `bad_channels`."""
        blocks = list(self._blocks)
        self._blocks.clear()
        if self.status.state != "listening":
            self._channel_faults = {}
            self.update_status(levels_dbfs=(), backlog_s=None)
            return []
        if not blocks:
            return []
        audio = np.concatenate(blocks, axis=1) if len(blocks) > 1 else blocks[0]
        faults = find_channel_faults(audio)
        self._fault_history.append(faults)
        if self._fault_history.count(faults) == FAULT_DEBOUNCE_COUNT:
            self._channel_faults = faults
            self.update_status(bad_channels={str(number): str(fault) for number, fault in faults.items()})
        self.update_status(levels_dbfs=tuple(compute_levels_dbfs(audio)))
        return list(self.status.levels_dbfs)


def summarize_status(status: Status) -> str:
    """Return the state and every problem, on one line."""
    parts = [
        status.problem or status.state.capitalize(),
        status.id_problem,
        status.storage_problem,
        status.array_problem,
        status.broker_problem,
        *(f"microphone {number} is {fault}" for number, fault in status.bad_channels.items()),
        status.dropouts and f"{status.dropouts} dropouts",
        status.shed_s and f"{status.shed_s:.0f} s of audio skipped",
        status.time and not status.clock_trusted and "the clock is not trusted",
    ]
    return "; ".join(str(part) for part in parts if part)
