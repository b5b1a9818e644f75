"""Each station's health: its latest status, judged by its age and its faults."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from station.daemon.status import DEFER_BACKLOG_S, HEARTBEAT_INTERVAL_S
from station.daemon.status_file import read_status_file
from station.mqtt.payloads import Status
from station.storage.clip_writer import MIN_FREE_FOR_CLIPS_BYTES
from station.storage.records import Run, StopReason
from station_tools.reporting.pages import format_count

MAX_STATION_COUNT = 1000
MAX_STATUS_AGE_S = 1.5 * HEARTBEAT_INTERVAL_S
STATE_TITLES = {"no_recorder": "No recorder", "resting": "Resting on schedule"}
AGE_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


class Severity(StrEnum):
    """The values are CSS classes, in ascending order."""

    GOOD = "good"
    WARNING = "warning"
    FAULT = "fault"


@dataclass(frozen=True, kw_only=True)
class StationHealth:
    """A station's last known status."""

    station: str
    status: Status
    status_time_s: float | None  # Unix time; None if it is not known
    is_from_run: bool = False  # only the state is known, from the record of the last run

    @property
    def is_current(self) -> bool:
        """Whether the status still describes the station."""
        return self.status_time_s is not None and time.time() - self.status_time_s < MAX_STATUS_AGE_S

    @property
    def age(self) -> str | None:
        """The status's age, like "2 minutes ago"."""
        return None if self.status_time_s is None else format_age(time.time() - self.status_time_s)

    @property
    def title(self) -> str:
        """The state in a few words."""
        state = self.status.state
        if state != "offline" and not self.is_current:
            return f"Last heard {self.age or 'at an unknown time'}"
        if state == "listening" and self.findings:
            return f"Listening, with a {self.findings[0][0]}"
        return STATE_TITLES.get(state, state.capitalize())

    @property
    def is_disk_low(self) -> bool:
        """Whether there is no room for more clips."""
        return (
            self.status.disk_free_mb is not None and 1e6 * self.status.disk_free_mb < MIN_FREE_FOR_CLIPS_BYTES
        )

    @property
    def is_behind(self) -> bool:
        """Whether the audio backlog shows an overload."""
        return (self.status.backlog_s or 0) > DEFER_BACKLOG_S

    @property
    def findings(self) -> list[tuple[Severity, str]]:
        """The faults, and then the warnings."""
        status = self.status
        faults = [
            status.problem,
            status.id_problem,
            *(f"Microphone {number} is {fault}" for number, fault in status.bad_channels.items()),
            status.array_problem,
            status.storage_problem,
            status.broker_problem,
        ]
        warnings = [
            status.time and not status.clock_trusted and "The clock is not trusted; run station clock",
            self.is_disk_low and f"Only {status.disk_free_mb} MB of disk are free",
            self.is_behind and "The processor is behind the recorder",
            status.shed_s and f"{status.shed_s:.0f} s of audio were skipped under load",
            status.dropouts and f"The recorder has had {format_count(status.dropouts, 'dropout')}",
        ]
        groups = ((Severity.FAULT, faults), (Severity.WARNING, warnings))
        return [(severity, str(text)) for severity, texts in groups for text in texts if text]

    @property
    def severity(self) -> Severity:
        """The worst of the state and the findings."""
        if self.status.state in ("offline", "no_recorder") or not self.is_current:
            return Severity.FAULT
        return next((severity for severity, _ in self.findings), Severity.GOOD)


class StatusBoard:
    """The latest status of each station, from a broker or from a storage directory. It is thread-safe."""

    def __init__(self, directory: Path | None = None) -> None:
        self.broker_problem: str | None = None
        self._directory = directory
        self._lock = threading.Lock()
        self._stations: dict[str, StationHealth] = {}

    def set_status(self, station_id: str, status: Status, *, is_retained: bool) -> None:
        """Add a broker's message. A retained one may be months old, so only a trusted clock dates it."""
        status_time_s = _get_trusted_time_s(status) if is_retained else time.time()
        with self._lock:
            previous = self._stations.get(station_id)
            is_repeated = previous and is_retained and previous.status == status
            if not is_repeated and (previous or len(self._stations) < MAX_STATION_COUNT):
                self._stations[station_id] = StationHealth(
                    station=station_id, status=status, status_time_s=status_time_s
                )

    def list_stations(self, last_runs: Iterable[Run] = ()) -> list[StationHealth]:
        """Return the stations, the worst first. One without a status is judged by its latest live run."""
        stored = read_status_file(self._directory) if self._directory else None
        stations = {run.station: _describe_run(run) for run in sorted(last_runs, key=lambda run: run.time)}
        with self._lock:
            if stored:
                content, written_s = stored
                # Copying a directory renews the file's time.
                status_time_s = min(written_s, _get_trusted_time_s(content.status) or written_s)
                health = StationHealth(
                    station=content.station, status=content.status, status_time_s=status_time_s
                )
                self._stations = {content.station: health}
            stations |= self._stations
        return sorted(
            stations.values(), key=lambda health: (-list(Severity).index(health.severity), health.station)
        )


def format_age(age_s: float) -> str:
    """Return a duration in its largest unit."""
    unit, unit_s = next((pair for pair in AGE_UNITS if age_s >= pair[1]), AGE_UNITS[-1])
    return f"{format_count(max(0, round(age_s / unit_s)), unit)} ago"


def _get_trusted_time_s(status: Status) -> float | None:
    """A time in the future shows that one of the two clocks is wrong."""
    time_s = status.time.timestamp() if status.time and status.time.tzinfo and status.clock_trusted else None
    return time_s if time_s and time_s < time.time() + MAX_STATUS_AGE_S else None


def _describe_run(run: Run) -> StationHealth:
    end_s = run.time.timestamp() + run.seconds
    status = Status(state="offline")
    if run.ended_by in (StopReason.UNFINISHED, StopReason.OVERLOAD):
        status = Status(state="listening")
    elif run.ended_by == StopReason.SCHEDULE:
        status = Status(state="resting")
    elif run.ended_by.startswith(StopReason.RECORDER_FAILURE):
        status = Status(state="no_recorder", problem=run.ended_by)
    is_dated = run.clock.trusted and end_s < time.time() + MAX_STATUS_AGE_S
    return StationHealth(
        station=run.station, status=status, status_time_s=end_s if is_dated else None, is_from_run=True
    )
