"""Store the pipeline's detections, and synchronize its individuals and array check with the store."""

from collections.abc import Sequence
from contextlib import suppress

from station.core.database import STORAGE_ERRORS
from station.core.events import SongEvent
from station.daemon.publisher import Publisher
from station.ingestion.current_names import CurrentNamesLoader
from station.ingestion.history import INDIVIDUAL_COUNTER_KEY, create_location_revisions, restore_individuals
from station.pipeline.array_check import REPLAYED_RECORD_COUNT
from station.pipeline.event_builder import Detection, EventBuilder
from station.storage.clip_writer import ClipWriter
from station.storage.event_store import EventStore
from station.storage.failover import LOCK_TIMEOUT_S, FailoverEventStore
from station.storage.records import Record


class SongWriter:
    """Writes songs and their revisions. The constructor restores the builder's state from the store."""

    def __init__(
        self,
        builder: EventBuilder,
        storage: FailoverEventStore,
        publisher: Publisher,
        clip_writer: ClipWriter,
    ) -> None:
        self._tracker = builder.tracker
        self._directory = builder.config.storage.directory
        self._names_loader = CurrentNamesLoader(builder, self._directory)
        self._storage = storage
        self._publisher = publisher
        self._clip_writer = clip_writer
        self._has_individual_counter = False  # whether the tracker continues the disk's numbering
        self._revised_events: dict[str, SongEvent] = {}
        with suppress(*STORAGE_ERRORS), EventStore(self._directory, timeout_s=LOCK_TIMEOUT_S) as store:
            # This also works on a read-only disk. `synchronize_store` restores the counter.
            restore_individuals(self._tracker, store, self._directory, is_read_only=True)
            if builder.array_checker:
                recent_events = store.list_recent_songs(REPLAYED_RECORD_COUNT)
                builder.array_checker.replay_events(recent_events, builder.deployment.id)

    @property
    def allows_new_individuals(self) -> bool:
        """Whether a new individual's number would be stored on disk, and so never be reused."""
        return self._has_individual_counter and self._storage.is_persistent

    def store_detections(self, detections: Sequence[Detection], *, with_clips: bool) -> None:
        """Store and publish each event with its features, and then store the clips."""
        for detection in detections:
            event = detection.event
            features = detection.features.to_bytes()
            metadata: dict[str, object] = {"latest_song": event.id}
            if self._has_individual_counter:
                metadata[INDIVIDUAL_COUNTER_KEY] = self._tracker.last_individual_number
            self._clip_writer.free_space_for_song(len(features))
            record = Record.from_value(
                event, features=features, is_unidentified=event.library_revision is None
            )
            self._publisher.put_record(record, metadata)
            self._revised_events |= detection.revised_events
        if with_clips:
            for detection in detections:
                self._clip_writer.add_song(detection.event, detection.audio)

    def synchronize_store(self, store: EventStore) -> None:
        """Restore the active store's individuals once it is on disk, and store the pending revisions."""
        if self._storage.is_persistent and not self._has_individual_counter:
            restore_individuals(self._tracker, store, self._directory)
            self._has_individual_counter = True
        self._names_loader.reload_names()
        self._store_revisions(store)

    def _store_revisions(self, store: EventStore) -> None:
        """Store a revision of each song whose position the array check has changed."""
        records = create_location_revisions(store, self._revised_events)
        if records:
            store.put_records(records)
        for record in records:
            del self._revised_events[record.value.id]
        if self._storage.is_persistent:  # otherwise the rest are on the disk, and are revised later
            self._revised_events.clear()
