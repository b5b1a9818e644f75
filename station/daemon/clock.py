"""Keep a trusted time, and correct the timestamps of records from before there was one.

Uptime never jumps, so one instant at which the true time was known dates its entire boot.
"""

import ctypes
import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from station.core.errors import InputError
from station.core.events import Clock, SongEvent
from station.core.timestamps import format_utc_timestamp
from station.storage.event_store import EventStore
from station.storage.paths import STORE_FILENAME
from station.storage.records import Record, Run, StoredRecord

BOOT_ID_PATH = Path("/proc/sys/kernel/random/boot_id")
UNSYNCHRONIZED_ERROR_US = 16_000_000  # the kernel's largest `maxerror`, which stands for unknown
MIN_TIMESTAMP_S = datetime(2027, 1, 1, tzinfo=UTC).timestamp()  # an RTC that lost its battery reports less
MAX_SYSTEM_CLOCK_LAG_S = 5 * 365 * 86_400
# A trusted timestamp is corrected only where the crystal's drift cannot explain its offset.
OFFSET_TOLERANCE_S = 60.0
MAX_DRIFT_FRACTION = 1e-4
RESYNCHRONIZATION_THRESHOLDS_S = {"network": 0.2, "rtc": 2.0}
BATCH_SIZE = 200


@dataclass(frozen=True, kw_only=True)
class TimeReference:
    """The true time at one uptime of a boot. The store's metadata holds these fields."""

    boot: str
    uptime_s: float
    seconds: float  # POSIX timestamp
    source: str  # network, rtc or hand

    def convert_to_timestamp(self, uptime_s: float) -> float:
        """Return the POSIX timestamp of an uptime of the same boot."""
        return self.seconds + uptime_s - self.uptime_s

    def save(self, store: EventStore, *, overwrite: bool = True) -> None:
        """Store this as its boot's reference."""
        key = _get_metadata_key(self.boot)
        if overwrite or not store.get_metadata(key):
            store.put_metadata(key, asdict(self))


class ClockSynchronizer:
    """Follows the best source of time: the network, then a manually set time, then the RTC."""

    def __init__(self, rtc_path: Path | None) -> None:
        self.reference: TimeReference | None = None
        self._rtc_path = rtc_path
        self._boot_id = read_boot_id()

    def update_reference(self, store: EventStore) -> TimeReference | None:
        """Read the store and the time sources. Return the reference if it has changed, for saving."""
        previous = self.reference
        with suppress(msgspec.ValidationError):  # absent or damaged
            stored = store.get_metadata(_get_metadata_key(self._boot_id))
            self.reference = msgspec.convert(stored, TimeReference)
        source = "network"
        timestamp_s = read_network_time()
        if timestamp_s is None and (not self.reference or self.reference.source == "rtc"):
            source = "rtc"
            timestamp_s = read_rtc_time(self._rtc_path)
        if timestamp_s:
            measured = TimeReference(
                boot=self._boot_id, uptime_s=get_uptime_s(), seconds=timestamp_s, source=source
            )
            if not (self.reference and _is_consistent(self.reference, measured)):
                self.reference = measured
        return self.reference if self.reference != previous else None

    def convert_to_time(self, uptime_s: float) -> datetime:
        """Return the time of an uptime, by the reference or else by the system clock."""
        if self.reference:
            return datetime.fromtimestamp(self.reference.convert_to_timestamp(uptime_s), UTC)
        return datetime.fromtimestamp(time.time() - get_uptime_s() + uptime_s, UTC)

    def create_clock(self, uptime_s: float, sample_index: int) -> Clock:
        """Return the `clock` field of a song or run that starts at `uptime_s`."""
        return Clock(
            boot=self._boot_id,
            uptime_s=round(uptime_s, 3),
            sample=sample_index,
            trusted=bool(self.reference),
            source=self.reference.source if self.reference else None,
        )


def get_uptime_s() -> float:
    """Return the seconds since boot, including any suspension."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def read_boot_id() -> str:
    """Return the kernel's random id of this boot."""
    return BOOT_ID_PATH.read_text().strip()


def read_network_time() -> float | None:
    """Return the POSIX time if NTP or GPS disciplines the kernel's clock. This is timedatectl's test."""
    timex = (ctypes.c_long * 32)()  # modes, offset, freq, maxerror ...; with no mode set, it is only read
    is_synchronized = ctypes.CDLL(None).adjtimex(timex) >= 0 and timex[3] < UNSYNCHRONIZED_ERROR_US
    return time.time() if is_synchronized else None


def read_rtc_time(rtc_path: Path | None) -> float | None:
    """Return the POSIX time of an RTC's sysfs directory, if it is plausible."""
    if not rtc_path:
        return None
    try:
        timestamp_s = int((rtc_path / "since_epoch").read_text()) + 0.5  # it truncates to seconds
    except (OSError, ValueError):  # Linux refuses to read one whose oscillator has stopped
        return None
    return timestamp_s if is_plausible_time(timestamp_s) else None


def is_plausible_time(timestamp_s: float) -> bool:
    """Return whether a POSIX timestamp can be the true time. An unsynchronized system clock only lags."""
    return MIN_TIMESTAMP_S < timestamp_s < max(time.time(), MIN_TIMESTAMP_S) + MAX_SYSTEM_CLOCK_LAG_S


def set_time_manually(directory: Path, timestamp: datetime, record_id: str | None = None) -> int:
    """Store the true time of now, or of a song's or run's start. Return how many records it corrected."""
    if not (directory / STORE_FILENAME).is_file():
        raise InputError(
            f"{directory}: holds no {STORE_FILENAME}; start the station first, or check storage.directory"
        )
    if not is_plausible_time(timestamp.timestamp()):
        raise InputError(
            f"{timestamp:%Y-%m-%d} is before 2027, or 5 years past the system clock; check the year"
        )
    with EventStore(directory, writing=True) as store:
        reference = TimeReference(
            boot=read_boot_id(), uptime_s=get_uptime_s(), seconds=timestamp.timestamp(), source="hand"
        )
        if record_id:
            value = store.find_value(SongEvent, record_id) or store.find_value(Run, record_id)
            if not (value and value.clock):
                raise InputError(f"{directory}: has no song or run {record_id!r}; see station export")
            if isinstance(value, Run) and value.recording:
                raise InputError(f"{value.recording}: is a recording; analyse it again with --start")
            reference = replace(reference, boot=value.clock.boot, uptime_s=value.clock.uptime_s)
        elif read_network_time():
            raise InputError("the network synchronizes this clock; for an earlier boot, give --song")
        reference.save(store)
        return sum(correct_timestamps(store, reference))


def correct_timestamps(store: EventStore, reference: TimeReference) -> Iterator[int]:
    """Correct the times of the reference's boot, in batches. Yield how many each batch changed."""
    batch = store.list_time_correctable(reference.boot, 0, BATCH_SIZE)
    while batch:
        corrections = (_correct_timestamp(record, reference) for record in batch)
        yield store.put_records([correction for correction in corrections if correction])
        batch = store.list_time_correctable(reference.boot, batch[-1].number, BATCH_SIZE)


def _correct_timestamp(record: StoredRecord[SongEvent | Run], reference: TimeReference) -> Record | None:
    """Return the next revision of `record`, or None if its time is within the tolerance."""
    value = record.value
    if not value.clock:
        return None
    timestamp_s = reference.convert_to_timestamp(value.clock.uptime_s)
    tolerance_s = OFFSET_TOLERANCE_S + MAX_DRIFT_FRACTION * abs(value.clock.uptime_s - reference.uptime_s)
    if value.clock.trusted and value.time and abs(value.time.timestamp() - timestamp_s) <= tolerance_s:
        return None
    # The stored JSON is edited, because another release may have written fields that this one lacks.
    fields = json.loads(record.content)
    fields["time"] = format_utc_timestamp(datetime.fromtimestamp(timestamp_s, UTC))
    fields["clock"] |= {"trusted": True, "source": reference.source}
    fields["revision"] = value.revision + 1
    return Record.from_dict(record.kind, fields)


def _is_consistent(reference: TimeReference, measured: TimeReference) -> bool:
    offset_s = abs(reference.convert_to_timestamp(measured.uptime_s) - measured.seconds)
    return reference.source == measured.source and offset_s < RESYNCHRONIZATION_THRESHOLDS_S[measured.source]


def _get_metadata_key(boot_id: str) -> str:
    return f"sync {boot_id}"
