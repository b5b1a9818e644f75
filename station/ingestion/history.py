"""What every writer of a store, live or from recordings, takes from the songs that are already there."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from station.census.bird_names import find_highest_number
from station.census.observation import Observation
from station.census.tracker import TRACKER_PARAMETERS, IndividualTracker
from station.config.schema import Config
from station.core.database import STORAGE_ERRORS
from station.core.events import SongEvent
from station.pipeline.array_check import copy_location
from station.pipeline.sites import list_deployment_sites, resolve_site
from station.storage.event_store import EventStore
from station.storage.failover import LOCK_TIMEOUT_S
from station.storage.identifiers import reserve_generation
from station.storage.paths import STORE_FILENAME
from station.storage.records import Record

INDIVIDUAL_COUNTER_KEY = "birds"


def resolve_stored_site(config: Config) -> Config:
    """Apply `resolve_site` with the deployments in `storage.directory`, if it can be read."""
    snapshots = {}
    with suppress(*STORAGE_ERRORS), EventStore(config.storage.directory, timeout_s=LOCK_TIMEOUT_S) as store:
        snapshots = store.read_deployments()
    return resolve_site(config, snapshots)


def restore_individuals(
    tracker: IndividualTracker,
    store: EventStore,
    directory: Path,
    *,
    is_read_only: bool = False,
    nearby_songs: Iterable[SongEvent] = (),
) -> None:
    """Give `tracker` the store's latest songs, and continue its numbering, or start a new generation.

    Args:
        is_read_only: Leave the counter alone. The tracker must then create no individual.
        nearby_songs: Stored songs that are closer in time to the coming ones than the latest are.
    """
    song_count = TRACKER_PARAMETERS.restored_song_count
    events = {event.id: event for event in store.list_recent_songs(song_count)}
    for event in nearby_songs:
        events.pop(event.id, None)
        events[event.id] = event
    sites = list_deployment_sites(store.read_deployments())  # for the events that name none
    history = [
        (
            Observation.from_event(replace(event, site=event.site or sites.get(event.deployment))),
            event.individual,
        )
        for event in events.values()
        if event.individual
    ]
    last_number = 0
    if not is_read_only:
        counter = str(store.get_metadata(INDIVIDUAL_COUNTER_KEY))
        highest_number = find_highest_number([counter, *(individual for _, individual in history)])
        last_number = reserve_generation(directory, directory / STORE_FILENAME, highest_number)
        store.put_metadata(INDIVIDUAL_COUNTER_KEY, last_number)
    tracker.restore_history(history, last_number)


def create_location_revisions(store: EventStore, revised_events: Mapping[str, SongEvent]) -> list[Record]:
    """Return the next revision of each stored song whose location the array check has changed."""
    records = []
    for song_id, revised in revised_events.items():
        stored = store.find_value(SongEvent, song_id)
        if stored:
            event = replace(copy_location(revised, stored), revision=stored.revision + 1)
            records.append(Record.from_value(event))
    return records
