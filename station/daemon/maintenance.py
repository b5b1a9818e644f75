"""The daemon's periodic tasks, which run between audio blocks within a time budget."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from station.core.memory import release_freed_memory
from station.daemon.clock import ClockSynchronizer, correct_timestamps, get_uptime_s
from station.daemon.deferred_identifier import DeferredIdentifier
from station.daemon.publisher import Publisher
from station.daemon.song_writer import SongWriter
from station.daemon.status import StatusReporter
from station.daemon.status_recorder import StatusRecorder
from station.pipeline.array_check import ArrayChecker
from station.storage.clip_writer import ClipWriter
from station.storage.delivery import DeliveryLog
from station.storage.event_store import EventStore
from station.storage.failover import FailoverEventStore

BUSY_INTERVAL_S = 0.5  # while a job is unfinished or a report is awaited
IDLE_INTERVAL_S = 4.0
TIME_BUDGET_S = 0.1  # for the backlog, in each interval
STORAGE_CHECK_INTERVAL_S = 2.0


@dataclass(kw_only=True)
class Maintenance:
    """Recovers storage, processes deferred jobs and reports the status."""

    storage: FailoverEventStore
    publisher: Publisher
    song_writer: SongWriter
    clip_writer: ClipWriter
    identifier: DeferredIdentifier
    array_checker: ArrayChecker | None
    clock: ClockSynchronizer
    reporter: StatusReporter
    status_recorder: StatusRecorder
    _last_run_time: float = field(default=-math.inf, init=False)  # monotonic
    _next_storage_check_time: float = field(default=-math.inf, init=False)
    _has_backlog: bool = field(default=False, init=False)
    _last_store: EventStore | None = field(default=None, init=False)
    _timestamp_corrections: Iterator[int] = field(default=iter(()), init=False)

    def run_periodic_tasks(self, *, is_overloaded: bool = False) -> None:
        """Publish, and run the tasks that are due. While `is_overloaded`, deferred jobs wait."""
        if self.publisher.is_sending:
            self.publisher.publish_pending()
        self._has_backlog |= is_overloaded
        elapsed_s = time.monotonic() - self._last_run_time
        if elapsed_s >= IDLE_INTERVAL_S or (elapsed_s >= BUSY_INTERVAL_S and self._is_busy()):
            self._run_tasks(is_overloaded)

    def _is_busy(self) -> bool:
        return (
            self._has_backlog
            or not self.storage.is_persistent
            or self.publisher.has_pending_work
            or self.reporter.is_report_awaited()
        )

    def _run_tasks(self, is_overloaded: bool) -> None:
        self._last_run_time = time.monotonic()
        deadline = time.monotonic() + TIME_BUDGET_S
        self.storage.recover_disk(deadline)
        with self.storage.use_active_store() as store:
            self.song_writer.synchronize_store(store)
            self._synchronize_clock(store)
            if not is_overloaded:
                self._has_backlog = not self._process_backlog(store, deadline)
        self.publisher.serve_requests()
        self.publisher.publish_pending()
        if time.monotonic() >= self._next_storage_check_time:
            self._check_storage()
        release_freed_memory()
        self._report_status()

    def _synchronize_clock(self, store: EventStore) -> None:
        is_new_store = store is not self._last_store
        if is_new_store and self.clock.reference:
            # A time that `station clock` has stored on disk meanwhile outranks the daemon's.
            self.clock.reference.save(store, overwrite=not self.storage.is_persistent)
        new_reference = self.clock.update_reference(store)
        if new_reference:
            new_reference.save(store)
        if self.clock.reference and (new_reference or is_new_store):
            self._timestamp_corrections = correct_timestamps(store, self.clock.reference)
        self._last_store = store

    def _process_backlog(self, store: EventStore, deadline: float) -> bool:
        """Identify deferred songs, correct timestamps and validate the store. False if `deadline` passes."""
        while time.monotonic() < deadline:
            if self.identifier.identify_deferred_song(store):
                self.reporter.update_status(named_late=self.reporter.status.named_late + 1)
            elif next(self._timestamp_corrections, None) is None:
                return DeliveryLog(store).validate_blocks(deadline)
        return False

    def _check_storage(self) -> None:
        self._next_storage_check_time = time.monotonic() + STORAGE_CHECK_INTERVAL_S
        self.identifier.recover_library()
        self.clip_writer.recover_files()
        problems = [
            *self.storage.list_problems(),
            *self.identifier.list_problems(),
            *self.clip_writer.list_problems(),
        ]
        self.reporter.update_status(storage_problem="; ".join(problems) or None)

    def _report_status(self) -> None:
        fault = self.array_checker.fault if self.array_checker else None
        self.reporter.update_status(
            array_problem=fault and f"{fault.cause}; {fault.remedy}",
            broker_problem=self.publisher.problem,
            clock_trusted=bool(self.clock.reference),
        )
        now = self.clock.convert_to_time(get_uptime_s())
        self.status_recorder.measure_resources()
        self.reporter.report_status(now, self.publisher.compute_delivery)
        self.status_recorder.record_status(now)
