"""The steps of a recording's analysis that depend on earlier songs: learning, array check and individuals."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from station.core.events import Identification, SongEvent
from station.core.intervals import compute_matching_overlap_s
from station.identification.features import SongFeatures
from station.identification.identifier import SongIdentifier
from station.ingestion.current_names import CurrentNamesLoader
from station.ingestion.history import restore_individuals
from station.ingestion.staging import StagedRecording
from station.pipeline.array_check import REVISABLE_SONG_COUNT, copy_location
from station.pipeline.event_builder import EventBuilder
from station.storage.event_store import EventStore

MIN_ERROR_M = 1.0  # a corrected survey or temperature moves a song by more than its stated error


class SongSequence:
    """Finishes staged songs, recording by recording, as if they followed the store's."""

    def __init__(
        self, builder: EventBuilder, identifier: SongIdentifier, store: EventStore, directory: Path
    ) -> None:
        self._builder = builder
        self._identifier = identifier
        self._store = store
        self._directory = directory
        restore_individuals(builder.tracker, store, directory)
        CurrentNamesLoader(builder, directory).reload_names()
        for event in store.list_recent_songs(REVISABLE_SONG_COUNT):
            if event.deployment == builder.deployment.id:
                builder.check_event(event)

    def finish_songs(
        self, staged: StagedRecording, replaced_songs: Sequence[SongEvent], *, is_learning: bool
    ) -> tuple[list[SongEvent], dict[str, SongEvent]]:
        """Return a recording's final events, and the other songs whose location they revise, by id.

        A song that is among `replaced_songs`, from an earlier analysis, keeps its individual.
        """
        if replaced_songs:
            restore_individuals(
                self._builder.tracker, self._store, self._directory, nearby_songs=replaced_songs
            )
        replaced_by_second = defaultdict[int, list[SongEvent]](list)
        for song in replaced_songs:
            for second in _list_seconds(song):
                replaced_by_second[second].append(song)
        events = []
        revised_events: dict[str, SongEvent] = {}
        for event in staged.list_events():
            nearby = (song for second in _list_seconds(event) for song in replaced_by_second[second])
            overlapping = [song for song in nearby if _is_simultaneous(song, event)]
            if is_learning:
                event = event.replace_identification(self._learn_song(staged, event, overlapping))
            checked = self._builder.check_event(event)
            revised_events |= checked.revised_events
            events.append(self._assign_individual(checked.event, overlapping))
        final_events = [
            copy_location(revised_events.pop(event.id), event) if event.id in revised_events else event
            for event in events
        ]
        return final_events, revised_events

    def _learn_song(
        self, staged: StagedRecording, event: SongEvent, earlier_songs: Sequence[SongEvent]
    ) -> Identification:
        """No song is learned from twice, since it would confirm the theme that was created from it."""
        assert self._identifier.library
        revision = self._identifier.library.get_revision()
        first_revision, identification = staged.begin_identification(event.id, revision)
        if identification:
            return identification
        own_themes = {song.theme.name for song in earlier_songs if song.theme and song.theme.new}
        was_learned = first_revision != revision
        identification = self._identify_song(staged, event, learn=not (was_learned or own_themes))
        theme = identification.theme
        if theme and theme.name in own_themes:
            identification = replace(identification, theme=replace(theme, new=True))
        elif own_themes and not was_learned:
            identification = self._identify_song(staged, event, learn=True)
        staged.end_identification(event.id, identification)
        return identification

    def _identify_song(self, staged: StagedRecording, event: SongEvent, *, learn: bool) -> Identification:
        features = SongFeatures.from_bytes(staged.read_features(event.id))
        waveform = staged.read_waveform(event.id)
        if waveform is None:
            return self._identifier.identify_features(features, event.species)
        self._identifier.is_learning = learn
        try:
            return self._identifier.identify_song(waveform, features)
        finally:
            self._identifier.is_learning = False

    def _assign_individual(self, event: SongEvent, earlier_songs: Sequence[SongEvent]) -> SongEvent:
        candidates = [song for song in earlier_songs if song.individual]
        nearest = min(candidates, key=lambda song: _compute_distance_in_errors(song, event), default=None)
        if nearest and _compute_distance_in_errors(nearest, event) <= 1:
            event = replace(event, individual=nearest.individual)
        return self._builder.assign_individual(event)


def _list_seconds(song: SongEvent) -> range:
    return range(int(song.start_s), int(song.end_s) + 1)


def _is_simultaneous(first: SongEvent, second: SongEvent) -> bool:
    return bool(compute_matching_overlap_s((first.start_s, first.end_s), (second.start_s, second.end_s)))


def _compute_distance_in_errors(first: SongEvent, second: SongEvent) -> float:
    """Return the distance over the sum of the stated errors, which is infinite between two sites."""
    if not (first.position and second.position) or (first.station, first.site) != (
        second.station,
        second.site,
    ):
        return math.inf
    distance_m = math.hypot(first.position.x - second.position.x, first.position.y - second.position.y)
    return distance_m / max(first.position.error_m + second.position.error_m, MIN_ERROR_M)
