"""An event store that accepts records during any disk fault.

Any storage error switches from the disk to a spool in memory, whose records can still be published. The disk
is retried periodically; once it works, the spool drains into it.
"""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from station.config.schema import Config
from station.core.database import STORAGE_ERRORS, is_corruption, list_damaged_copies, quarantine_database
from station.core.errors import StorageError, get_error_cause
from station.storage.directory_lock import DirectoryLockedError, acquire_directory_lock
from station.storage.event_store import OPENED_KEY, EventStore
from station.storage.installation import compute_installation_id, get_installation_id
from station.storage.paths import STORE_FILENAME
from station.storage.records import Record, Snapshot

log = logging.getLogger(__name__)

LOCK_TIMEOUT_S = 0.25  # far below the ring buffer's length and the publishing deadline
RETRY_INTERVAL_S = 2.0
MAX_SPOOLED_RECORDS = 20_000
DRAIN_BATCH_SIZE = 100


@dataclass(frozen=True, kw_only=True)
class OnDisk:
    """The state in which records go to the store on disk."""

    store: EventStore


@dataclass(frozen=True, kw_only=True)
class Spooling:
    """The state in which records go to the spool."""

    cause: str
    retry_time: float  # monotonic


class FailoverEventStore:
    """Switches between the states `OnDisk` and `Spooling`."""

    def __init__(self, config: Config) -> None:
        """Raises InputError if another daemon holds the directory, or without both a disk and a broker."""
        self._station_id = config.station.id
        self._directory = config.storage.directory
        self._installation_id = compute_installation_id(self._directory)
        self._lock = ExitStack()
        self._state: OnDisk | Spooling = Spooling(cause="", retry_time=0.0)
        self._dropped_count = 0
        self._snapshots: list[Record] = []  # a new store needs them again
        self._metadata: dict[str, object] = {}
        try:
            self._acquire_lock()
        except StorageError as error:
            if isinstance(error, DirectoryLockedError) or not config.mqtt:
                raise
        self._spool = EventStore(None, writing=True)
        self._spool.renew_id(self._installation_id)
        self._open_disk()
        if not self.is_persistent:  # the first attempt may have quarantined a damaged file
            self._open_disk()

    @property
    def is_persistent(self) -> bool:
        """Whether the active store is on disk."""
        return isinstance(self._state, OnDisk)

    def list_problems(self) -> list[str]:
        """Return the store's faults, for the status."""
        problems = []
        with self.use_active_store() as store:
            damaged_count = len(store.list_damaged_numbers())
            if damaged_count:
                problems.append(f"{damaged_count} damaged record(s) were quarantined, run station salvage")
        if isinstance(self._state, Spooling):
            problems.append(f"the store cannot be written ({self._state.cause}), so songs wait in memory")
        if self._dropped_count:
            problems.append(f"{self._dropped_count} records did not fit in memory and were dropped")
        with suppress(OSError):
            if list_damaged_copies(self._directory / STORE_FILENAME):
                problems.append("a damaged store was set aside, run station salvage")
        return problems

    @contextmanager
    def use_active_store(self) -> Iterator[EventStore]:
        """Yield the active store. A disk error ends the block early, and switches to the spool."""
        state = self._state
        if isinstance(state, Spooling):
            yield self._spool
            return
        try:
            yield state.store
        except STORAGE_ERRORS as error:
            state.store.close()
            self._start_spooling(error)

    def put_record(self, record: Record, metadata: Mapping[str, object] | None = None) -> None:
        """Commit a record, with metadata that is copied to each store that becomes active."""
        if isinstance(record.value, Snapshot):
            self._snapshots.append(record)
        self._metadata |= metadata or {}
        if self.is_persistent:
            with self.use_active_store() as store:
                store.put_records([record], metadata)
        if not self.is_persistent:  # also if that write has just failed
            self._spool.put_records([record], metadata)

    def recover_disk(self, deadline: float) -> None:
        """Retry the disk if that is due, and drain the spool until `deadline`, a monotonic time."""
        if isinstance(self._state, Spooling) and time.monotonic() >= self._state.retry_time:
            self._trim_spool()
            self._open_disk()
        self._drain_spool(deadline)

    def close(self) -> None:
        """Try once more to store the spooled records, and release the directory."""
        if not self.is_persistent:
            self._open_disk()
        self._drain_spool(math.inf)
        if isinstance(self._state, OnDisk):
            self._state.store.close()
        elif self._spool.find_latest_song():
            record_count = self._spool.count_records()
            log.error("%d records in memory could not be stored (%s).", record_count, self._state.cause)
        self._spool.close()
        self._lock.close()

    def _acquire_lock(self) -> None:
        """Lock again at each attempt, since a disk that was mounted meanwhile has another directory."""
        self._lock.close()
        self._lock.enter_context(acquire_directory_lock(self._directory))

    def _open_disk(self) -> None:
        try:
            with ExitStack() as on_error:
                self._acquire_lock()
                store = EventStore(self._directory, writing=True, timeout_s=LOCK_TIMEOUT_S)
                on_error.callback(store.close)
                # A collector tells stores apart by id, so a cloned card must not keep its original's.
                is_moved = get_installation_id(store.id) != self._installation_id
                if is_moved or store.get_metadata("station") != self._station_id:
                    store.renew_id(self._installation_id)
                metadata = self._metadata | {"station": self._station_id, OPENED_KEY: time.time()}
                store.put_records(self._snapshots, metadata)
                self._drain_batch(store)
                on_error.pop_all()
        except STORAGE_ERRORS as error:
            self._start_spooling(error)
            return
        if isinstance(self._state, Spooling) and self._state.cause:
            log.info("The store can be written again.")
        self._state = OnDisk(store=store)

    def _start_spooling(self, error: Exception) -> None:
        """Schedule a retry, and quarantine a corrupt file."""
        cause = get_error_cause(error)
        if isinstance(self._state, OnDisk) or cause != self._state.cause:
            log.error("The store cannot be written (%s). Songs wait in memory, and are still sent.", cause)
        self._state = Spooling(cause=cause, retry_time=time.monotonic() + RETRY_INTERVAL_S)
        if is_corruption(error):
            with suppress(OSError):
                quarantine_database(self._directory / STORE_FILENAME)

    def _trim_spool(self) -> None:
        excess = self._spool.read_oldest(max(0, self._spool.count_records() - MAX_SPOOLED_RECORDS))
        self._spool.delete_records(excess)
        self._dropped_count += len(excess)

    def _drain_spool(self, deadline: float) -> None:
        if self.is_persistent:
            with self.use_active_store() as store:
                while self._drain_batch(store) and time.monotonic() < deadline:
                    pass

    def _drain_batch(self, store: EventStore) -> bool:
        """Move the oldest spooled records to `store`. Return whether there were any."""
        batch = self._spool.read_oldest(DRAIN_BATCH_SIZE)
        if batch:
            store.put_records(batch.values())
            self._spool.delete_records(batch)
        return bool(batch)
