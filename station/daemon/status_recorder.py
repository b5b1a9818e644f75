"""Add the disk and the outbox to the status, and keep status.json current, within the daemon's own ticks."""

import math
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from station.config.schema import Config
from station.daemon.status import HEARTBEAT_INTERVAL_S, StatusReporter, summarize_status
from station.daemon.status_file import StationStatus, write_status_file
from station.mqtt.payloads import Status
from station.storage.failover import FailoverEventStore

MEASUREMENT_INTERVAL_S = 30.0


class StatusRecorder:
    """Writes the file as often as the status is published: every minute, and when its summary changes."""

    def __init__(self, config: Config, reporter: StatusReporter, storage: FailoverEventStore) -> None:
        self._config = config
        self._reporter = reporter
        self._storage = storage
        self._last_summary = ""
        self._next_write_time = -math.inf  # monotonic
        self._next_measurement_time = -math.inf

    def measure_resources(self) -> None:
        """Update the free disk space and the number of unsent records, if that is due."""
        if time.monotonic() < self._next_measurement_time:
            return
        self._next_measurement_time = time.monotonic() + MEASUREMENT_INTERVAL_S
        disk_free_mb = None
        unsent = None
        with suppress(OSError):
            disk_free_mb = shutil.disk_usage(self._config.storage.directory).free // 10**6
        if self._config.mqtt:
            with self._storage.use_active_store() as store:
                unsent = store.fetch_value("SELECT count(*) FROM records WHERE NOT sent")
        self._reporter.update_status(disk_free_mb=disk_free_mb, unsent=unsent)

    def record_status(self, now: datetime) -> None:
        """Write the status, if that is due."""
        status = replace(self._reporter.status, time=now)
        summary = summarize_status(status)
        if summary != self._last_summary or time.monotonic() >= self._next_write_time:
            self._last_summary = summary
            self._next_write_time = time.monotonic() + HEARTBEAT_INTERVAL_S
            self._write_status(status)

    def close(self) -> None:
        """Record that the station has stopped."""
        self._write_status(Status(state="offline"))

    def _write_status(self, status: Status) -> None:
        content = StationStatus(station=self._config.station.id, status=status)
        write_status_file(self._config.storage.directory, content)
