"""Turn localized segments into song events: identification, the array check and the individual."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Protocol

from station.census.observation import Observation
from station.census.tracker import IndividualTracker
from station.config.schema import Config
from station.core.constants import SAMPLE_RATE_HZ
from station.core.errors import InputError
from station.core.events import EVENT_SCHEMA_VERSION, Identification, SongEvent, Temperature
from station.core.timestamps import truncate_to_milliseconds
from station.detection.sound_classifier import SoundClassifier, get_shipped_classifier
from station.detection.speech_screen import ScreenedAudio
from station.identification.features import SongFeatures
from station.localization.geodesy import add_wgs84_coordinates
from station.localization.geometry import ArrayGeometry
from station.localization.initializer import load_initializer
from station.localization.localizer import Localizer
from station.pipeline.array_check import ArrayChecker, CheckedEvent
from station.pipeline.deployment import Deployment
from station.pipeline.sites import resolve_site
from station.pipeline.songs import LocalizedSegment
from station.pipeline.sources import AudioSource


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """What may change from one block to the next."""

    temperature: Temperature
    defers_identification: bool = False  # under load; the song is identified later from its features
    is_isolated: bool = False  # the steps that depend on earlier songs are left to the caller
    allows_new_individuals: bool = True  # false while a new number could not be stored, and might be reused


@dataclass(frozen=True, kw_only=True)
class Detection(CheckedEvent):
    """A song event with its audio."""

    audio: ScreenedAudio  # beamformed, with other singers attenuated
    features: SongFeatures


class Identifier(Protocol):
    """A `SongIdentifier`, or the daemon's fault-tolerant wrapper of one."""

    @property
    def model_paths(self) -> dict[str, Path]:
        """The loaded models, by role."""

    def identify_song(
        self, audio: ScreenedAudio, features: SongFeatures, song_date: date | None, /
    ) -> Identification:
        """Return the theme and species of a song."""


class EventBuilder:
    """Holds the models and the state that outlast a stream, such as the known individuals."""

    def __init__(self, config: Config, identifier: Identifier) -> None:
        self.config = resolve_site(config, {})
        detector_path = config.models.detector
        self.classifier = SoundClassifier(detector_path) if detector_path else get_shipped_classifier()
        self.localizer: Localizer | None = None
        self.array_checker: ArrayChecker | None = None
        model_paths = identifier.model_paths | {"detector": self.classifier.path}
        if config.array.microphones:
            geometry = ArrayGeometry.from_config(config.array)
            initializer = load_initializer(geometry, config.models.localizer)
            model_paths |= {"localizer": initializer.path} if initializer else {}
            self.localizer = Localizer(geometry, initializer)
            self.array_checker = ArrayChecker(self.localizer, config.array.origin)
        self.tracker = IndividualTracker()
        self.individual_names: Mapping[str | None, str] = {}  # by the tracker's name
        self.theme_names: Mapping[str | None, str] = {}  # by theme id
        self.deployment = Deployment.from_config(self.config, model_paths)
        self._identifier = identifier

    def build_detection(
        self, segment: LocalizedSegment, source: AudioSource, conditions: Conditions
    ) -> Detection:
        """Return the finished event of a segment of `source`."""
        features = SongFeatures.from_audio(segment.waveform, self.config.detect.band_hz)
        audio = ScreenedAudio(segment.waveform, speech_probability=segment.speech_probability)
        event = self._create_event(segment, source, conditions.temperature)
        if not conditions.defers_identification:
            is_dated = event.clock is None or event.clock.trusted
            song_date = event.time.date() if event.time and is_dated else None
            identification = self._identifier.identify_song(audio, features, song_date)
            event = event.replace_identification(identification)
        if conditions.is_isolated:
            return Detection(event=event, revised_events={}, audio=audio, features=features)
        checked = self.check_event(event)
        return Detection(
            event=self.assign_individual(checked.event, allow_new=conditions.allows_new_individuals),
            revised_events=checked.revised_events,
            audio=audio,
            features=features,
        )

    def check_event(self, event: SongEvent) -> CheckedEvent:
        """Apply the array check, if there is an array."""
        if self.array_checker:
            return self.array_checker.check_event(event)
        return CheckedEvent(event=event, revised_events={})

    def assign_individual(self, event: SongEvent, *, allow_new: bool = True) -> SongEvent:
        """Return `event` with the names that corrections have given. The tracker adds a missing bird."""
        if event.theme and event.theme.id in self.theme_names:
            event = replace(event, theme=replace(event.theme, name=self.theme_names[event.theme.id]))
        individual = event.individual or self.tracker.assign_individual(
            Observation.from_event(event), allow_new=allow_new
        )
        return replace(event, individual=self.individual_names.get(individual, individual))

    def relocalize_event(self, event: SongEvent, temperature: Temperature) -> CheckedEvent:
        """Localize a stored event again from its TDOAs, with this deployment's array."""
        assert self.localizer and self.array_checker
        if event.evidence and len(event.evidence.delays_s) != len(self.config.array.microphones):
            raise InputError(
                f"song {event.id} was recorded by {len(event.evidence.delays_s)} microphones; "
                "give its own config"
            )
        result = self.localizer.relocalize_event(event, temperature)
        if result:
            event = replace(
                event,
                position=result.position,
                bearing=result.bearing,
                unlocated=result.format_unlocated(),
                evidence=result.evidence,
            )
        position = add_wgs84_coordinates(event.position, self.config.array.origin)
        event = replace(event, position=position, deployment=self.deployment.id, temperature=temperature)
        return self.array_checker.check_event(event)

    def _create_event(
        self, segment: LocalizedSegment, source: AudioSource, temperature: Temperature
    ) -> SongEvent:
        station = self.config.station
        result = segment.tdoa_estimate.result
        start_s = segment.start_sample / SAMPLE_RATE_HZ
        start_time = source.get_time(start_s)
        identity = f"{station.id}/{source.id}/{segment.start_sample}/{segment.source_index}"
        return SongEvent(
            schema=EVENT_SCHEMA_VERSION,
            id=hashlib.sha256(identity.encode()).hexdigest()[:24],
            station=station.id,
            site=station.site,
            deployment=self.deployment.id,
            source=source.id,
            time=start_time and truncate_to_milliseconds(start_time),
            start_s=round(start_s, 3),
            end_s=round(segment.stop_sample / SAMPLE_RATE_HZ, 3),
            band_hz=segment.band_hz,
            snr_db=round(segment.snr_db, 1),
            position=add_wgs84_coordinates(result.position, self.config.array.origin),
            bearing=result.bearing,
            unlocated=result.format_unlocated(),
            evidence=result.evidence,
            temperature=temperature,
            theme=None,
            species=None,
            library_revision=None,
            individual=None,
            confidence=round(segment.confidence, 3),
            recording=source.recording_path,
            clock=source.get_clock(segment.start_sample),
        )
