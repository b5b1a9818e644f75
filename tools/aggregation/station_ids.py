"""Keep the records of two stations with one id apart in the collector's store.

Two installations are two stations only if they run at the same time, since otherwise one may have replaced
the other. The one that was seen later is then stored as "<id>~<installation>", with its earlier records too.
"""

import json
import logging
from collections import defaultdict

from station.core.text import make_printable
from station.storage.event_store import EventStore
from station.storage.installation import get_installation_id
from station.storage.records import Record, Run

log = logging.getLogger(__name__)

INSTALLATIONS_KEY = "installations"
MIN_OVERLAP_S = 120.0  # of two runs; a trusted clock may be off by a minute


class StationIdResolver:
    """Its methods write within the caller's transaction."""

    def __init__(self, store: EventStore) -> None:
        self._store = store
        # By published station id, and then by installation in order of appearance.
        self._stored_ids: dict[str, dict[str, str]] = store.get_metadata(INSTALLATIONS_KEY) or {}
        for station_id, stored_ids in self._stored_ids.items():
            for stored_id in sorted(set(stored_ids.values()) - {station_id}):
                _log_conflict(station_id, stored_id)

    def resolve_record(self, record: Record, store_id: str) -> Record:
        """Return a received record under its installation's id. A stored song or run keeps the id it has."""
        station_id = record.value.station
        stored_id = self._register_installation(station_id, get_installation_id(store_id))
        known_ids = set(self._stored_ids[station_id].values())
        if len(known_ids) > 1 and record.kind != "deployment":
            query = "SELECT station FROM records WHERE kind = ? AND id = ?"
            rows = self._store.database.execute(query, (record.kind, record.value.id))
            stored_id = next(
                (existing for (existing,) in rows.fetchall() if existing in known_ids), stored_id
            )
        return record if stored_id == station_id else _rename_station(record.kind, record.content, stored_id)

    def separate_simultaneous_runs(self, station_id: str) -> None:
        """Separate the installations whose runs overlap, as those of stations that connect in turn do."""
        if len(self._stored_ids.get(station_id, ())) < 2:
            return
        while True:
            installation_ids = self._find_simultaneous_installations(station_id)
            if not (installation_ids and self.separate_installations(station_id, *installation_ids)):
                return

    def separate_installations(self, station_id: str, *installation_ids: str) -> bool:
        """Rename the later of two installations, unless they are separate already. Return whether it did."""
        stored_ids = [self._register_installation(station_id, key) for key in dict.fromkeys(installation_ids)]
        if stored_ids != [station_id, station_id]:
            return False
        earlier, later = (key for key in self._stored_ids[station_id] if key in installation_ids)
        stored_id = f"{station_id}~{later}"
        self._stored_ids[station_id][later] = stored_id
        self._store.write_metadata({INSTALLATIONS_KEY: self._stored_ids})
        for number, store_ids in self._read_receipts("station = ?", station_id).items():
            if later in map(get_installation_id, store_ids):
                self._move_record(number, store_ids, stored_id, earlier, later)
        _log_conflict(station_id, stored_id)
        return True

    def _register_installation(self, station_id: str, installation_id: str) -> str:
        stored_ids = self._stored_ids.setdefault(station_id, {})
        if installation_id not in stored_ids:
            stored_ids[installation_id] = station_id
            self._store.write_metadata({INSTALLATIONS_KEY: self._stored_ids})
        return stored_ids[installation_id]

    def _read_receipts(self, condition: str, station_id: str) -> dict[int, list[str]]:
        """Return the stores that have sent each record, the first sender first."""
        query = f"SELECT number, store FROM records JOIN receipts USING (number) WHERE {condition}"
        store_ids = defaultdict[int, list[str]](list)
        for number, store_id in self._store.database.execute(
            f"{query} ORDER BY receipts.rowid", [station_id]
        ):
            store_ids[number].append(store_id)
        return store_ids

    def _find_simultaneous_installations(self, station_id: str) -> tuple[str, str] | None:
        condition = "kind = 'run' AND station = ?"
        store_ids = self._read_receipts(condition, station_id)
        runs: list[tuple[Run, str]] = [
            (record.value, get_installation_id(store_ids[record.number][0]))
            for record in self._store.select_records(condition, station_id)
            if record.number in store_ids and record.value.clock.trusted and not record.value.recording
        ]
        ends_s: dict[str, float] = {}  # the latest so far, by installation
        for run, installation_id in sorted(runs, key=lambda pair: pair[0].time.timestamp()):
            if self._stored_ids[station_id].get(installation_id, station_id) != station_id:
                continue  # a clone's copy of its original's run
            start_s = run.time.timestamp()
            for other_id, end_s in ends_s.items():
                if other_id != installation_id and min(end_s - start_s, run.seconds) > MIN_OVERLAP_S:
                    return other_id, installation_id
            ends_s[installation_id] = max(ends_s.get(installation_id, start_s), start_s + run.seconds)
        return None

    def _move_record(
        self, number: int, store_ids: list[str], stored_id: str, earlier: str, later: str
    ) -> None:
        """A song or run that both have sent predates the clone, and stays. A deployment is copied."""
        database = self._store.database
        later_store_ids = [store_id for store_id in store_ids if get_installation_id(store_id) == later]
        for stored in list(self._store.select_records("number = ?", number)):
            if stored.kind != "deployment" and earlier in map(get_installation_id, store_ids):
                return
            record = _rename_station(stored.kind, stored.content.decode(), stored_id)
            if stored.kind == "deployment" and later_store_ids != store_ids:
                copy_number = self._store.write_record(record, overwrite=True)
                rows = [(copy_number, number, store_id) for store_id in later_store_ids]
                database.executemany("UPDATE receipts SET number = ? WHERE number = ? AND store = ?", rows)
            else:
                row = record.value.id, stored_id, record.content, number
                database.execute("UPDATE records SET id = ?, station = ?, event = ? WHERE number = ?", row)


def _rename_station(kind: str, content: str, stored_id: str) -> Record:
    """Two stations with one config have one deployment id, so that gets the suffix too."""
    fields = json.loads(content)
    suffix = stored_id.removeprefix(fields["station"])
    fields["station"] = stored_id
    fields["id" if kind == "deployment" else "deployment"] += suffix
    station_section = fields["snapshot"].get("station") if kind == "deployment" else None
    if isinstance(station_section, dict):
        station_section["id"] = stored_id
    return Record.from_dict(kind, fields, is_sent=True)


def _log_conflict(station_id: str, stored_id: str) -> None:
    log.warning(
        "Two stations have published as %s, so the second is stored as %s. Give each its own station.id.",
        make_printable(station_id),
        make_printable(stored_id),
    )
