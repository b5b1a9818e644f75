"""Detect another station with the same id, by its messages on this station's status topic."""

import time
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from station.config.schema import Config
from station.mqtt.client import MqttConnection, format_topic
from station.mqtt.payloads import Status
from station.storage.installation import compute_installation_id

CONFLICT_TIMEOUT_S = 200.0  # over three heartbeats of the other station


@dataclass(frozen=True, kw_only=True)
class IdConflict:
    """The latest status of another station."""

    installation_id: str | None  # None for version 0.1
    problem: str
    receive_time: float  # monotonic


class StationIdMonitor:
    """A restart, a restore or a replaced card or board is no conflict, since its predecessor is silent."""

    def __init__(
        self, config: Config, connection: MqttConnection | None, *, with_retained: bool = False
    ) -> None:
        """Create it before `connection` starts. `with_retained` also accepts a recent retained status."""
        self.installation_id = compute_installation_id(config.storage.directory)
        self._station_id = config.station.id
        self._with_retained = with_retained
        self._conflict: IdConflict | None = None
        if connection:
            topic = format_topic(self._station_id, "status")
            connection.subscribe(topic, self._receive_status, with_retained=with_retained)

    def find_conflict(self) -> IdConflict | None:
        """Return the conflict, until the other station has been silent for CONFLICT_TIMEOUT_S."""
        conflict = self._conflict
        return (
            conflict if conflict and time.monotonic() - conflict.receive_time < CONFLICT_TIMEOUT_S else None
        )

    def _receive_status(self, payload: bytes) -> None:
        with suppress(ValueError, RecursionError):
            status = msgspec.json.decode(payload, type=Status)
            # The retained status of a replaced board stays if the broker was down when it lost power.
            is_stale = (
                self._with_retained
                and status.time
                and status.clock_trusted
                and time.time() - status.time.timestamp() > CONFLICT_TIMEOUT_S
            )
            if status.state != "offline" and status.installation != self.installation_id and not is_stale:
                self._conflict = IdConflict(
                    installation_id=status.installation,
                    problem=f"two stations publish as {self._station_id!r}; give each its own station.id",
                    receive_time=time.monotonic(),
                )
