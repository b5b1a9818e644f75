"""Run the pipeline over recordings."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from numpy.typing import ArrayLike

from station.audio.discovery import find_recordings, find_single_recording, log_mappings
from station.audio.recording import Recording
from station.audio.selections import Selection, read_selections
from station.config.schema import Config
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.core.errors import InputError, InputErrorGroup
from station.core.events import SongEvent
from station.core.progress import report_progress
from station.core.text import make_printable
from station.core.timestamps import parse_time_zone
from station.pipeline.array_check import CheckedEvent, apply_revisions
from station.pipeline.event_builder import Conditions, Detection, EventBuilder
from station.pipeline.pipeline import Pipeline, find_rejected_sounds, localize_selection
from station.pipeline.rejections import RejectedSound
from station.pipeline.sources import AnyRecording, AudioSource, InMemoryRecording

log = logging.getLogger(__name__)

T = TypeVar("T")
AdvanceProgress = Callable[[float], None]


@dataclass(kw_only=True)
class Batch:
    """Recordings to analyse in order. One that fails is added to `errors`, and the rest go on."""

    recordings: Sequence[AnyRecording]
    errors: list[InputError] = field(default_factory=list)
    selections: Sequence[Selection] | None = None  # of a single recording; they replace the detector
    start: datetime | None = None  # of a single recording; it overrides the headers
    time_zone: tzinfo | None = None
    is_logged: bool = False  # false if the caller found the recordings, and has logged them

    @classmethod
    def from_files(
        cls,
        source: Path | Recording,
        config: Config,
        *,
        selections_path: Path | None,
        start: datetime | None,
        time_zone: tzinfo | str | None,
    ) -> Self:
        """Return the batch of the recordings at a path, or of one that the caller has found."""
        errors: list[InputError] = []
        if isinstance(source, Recording):
            recordings = [source]
        elif selections_path or start:
            recordings = [find_single_recording(source, config)]
        else:
            recordings, errors = find_recordings(source, config)
        if not recordings:
            raise errors[0]
        selections = read_selections(selections_path, recordings[0]) if selections_path else None
        return cls(
            recordings=recordings,
            errors=errors,
            selections=selections,
            start=start,
            time_zone=resolve_time_zone(time_zone, config),
            is_logged=isinstance(source, Path),
        )

    @classmethod
    def from_samples(
        cls, samples: ArrayLike, sample_rate_hz: int, config: Config, *, start: datetime | None
    ) -> Self:
        """Return the batch of one array, of shape (samples, channels)."""
        return cls(recordings=[InMemoryRecording.from_samples(samples, sample_rate_hz, config)], start=start)

    def __post_init__(self) -> None:
        if self.start and self.start.utcoffset() is None:
            raise InputError(f"start: {self.start} has no time zone; give an aware datetime")

    @property
    def duration_s(self) -> float:
        """The total length of the recordings."""
        return sum(recording.duration_s for recording in self.recordings)

    def generate_events(self, builder: EventBuilder) -> Iterator[SongEvent]:
        """Yield the final event of each song, and then raise the errors."""
        # Without their audio, the events that await revision take little memory.
        checked_events = (
            CheckedEvent(event=detection.event, revised_events=detection.revised_events)
            for detection in self._detect_songs(builder)
        )
        yield from (checked.event for checked in apply_revisions(checked_events))
        self.raise_errors()

    def generate_songs(self, builder: EventBuilder) -> Iterator[tuple[SongEvent, FloatArray]]:
        """Like `generate_events`, with each song's cleaned audio."""
        for detection in apply_revisions(self._detect_songs(builder)):
            yield detection.event, detection.audio.waveform
        self.raise_errors()

    def generate_rejected_sounds(self, builder: EventBuilder) -> Iterator[RejectedSound]:
        """Yield each sound that triggered the detector and is not reported, and then raise the errors."""

        def process_recording(
            recording: AnyRecording, source: AudioSource, advance: AdvanceProgress
        ) -> Iterator[RejectedSound]:
            return find_rejected_sounds(builder, source, _read_blocks(recording, advance))

        yield from self._process_recordings(builder.config, process_recording, "rejected sounds")
        self.raise_errors()

    def get_start(self, recording: AnyRecording) -> datetime | None:
        """Return when one of the recordings began, if that is known."""
        if not self.start and isinstance(recording, Recording):
            return recording.get_start(self.time_zone)
        return self.start

    def log_recordings(self, config: Config) -> None:
        """Log the channel mappings, and why any recording has no start time."""
        if self.is_logged:
            files = [recording for recording in self.recordings if isinstance(recording, Recording)]
            if not self.start:
                log_missing_start_times(files, self.time_zone)
            log_mappings(files, config)

    def log_result_count(self, result_count: int, result_name: str) -> None:
        """Log an empty result that no error explains."""
        if self.is_logged and not result_count and not self.errors:
            log.info("No %s in %.1f s of audio.", result_name, self.duration_s)

    def raise_errors(self) -> None:
        """Raise the errors of the recordings that failed, if any did."""
        if self.errors:
            raise self.errors[0] if len(self.errors) == 1 else InputErrorGroup(self.errors)

    def _detect_songs(self, builder: EventBuilder) -> Iterator[Detection]:
        conditions = Conditions(temperature=builder.config.array.temperature)
        process_recording = partial(detect_songs, builder, self.selections, conditions)
        return self._process_recordings(builder.config, process_recording, "songs")

    def _process_recordings(
        self,
        config: Config,
        process_recording: Callable[[AnyRecording, AudioSource, AdvanceProgress], Iterator[T]],
        result_name: str,
    ) -> Iterator[T]:
        self.log_recordings(config)
        result_count = 0
        with report_progress("Analysing", self.duration_s) as advance:
            for recording in self.recordings:
                try:
                    source = AudioSource.from_recording(recording, config, self.get_start(recording))
                    for result in process_recording(recording, source, advance):
                        result_count += 1
                        yield result
                except InputError as error:
                    self.errors.append(error)
        self.log_result_count(result_count, result_name)


def detect_songs(
    builder: EventBuilder,
    selections: Sequence[Selection] | None,
    conditions: Conditions,
    recording: AnyRecording,
    source: AudioSource,
    advance: AdvanceProgress,
) -> Iterator[Detection]:
    """Yield the songs of one recording, or one per selection. `advance` receives seconds of audio."""
    if selections is None:
        pipeline = Pipeline(builder, source)
        for block in _read_blocks(recording, advance):
            yield from pipeline.process_block(block, conditions)
        yield from pipeline.flush(conditions)
        return
    for row_index, selection in enumerate(selections):
        segment = localize_selection(builder, recording, source, selection, conditions.temperature)
        # Negative, so that no selection has the id of a detected song.
        yield builder.build_detection(replace(segment, source_index=-1 - row_index), source, conditions)
        advance(recording.duration_s / len(selections))


def resolve_time_zone(time_zone: tzinfo | str | None, config: Config) -> tzinfo | None:
    """Return `time_zone`, or else that of the config."""
    time_zone = time_zone or config.audio.time_zone
    try:
        return parse_time_zone(time_zone) if isinstance(time_zone, str) else time_zone
    except ValueError as error:
        raise InputError(f"time_zone: {time_zone!r} is unknown; {error}") from None


def log_missing_start_times(recordings: Sequence[Recording], time_zone: tzinfo | None) -> None:
    """Log why the songs of any recording will have no time."""
    starts = [recording.local_start for recording in recordings]
    if not time_zone and any(start and not start.tzinfo for start in starts):
        log.info("The recorder's clock has no zone. Give --time-zone, and songs get their time.")
    undated = [recording for recording, start in zip(recordings, starts, strict=True) if not start]
    if undated and time_zone:
        log.warning(
            "%d recording(s), such as %s, have no unambiguous start time in a header or name. Give --start.",
            len(undated),
            make_printable(undated[0].path),
        )


def _read_blocks(recording: AnyRecording, advance: AdvanceProgress) -> Iterator[FloatArray]:
    for block in recording.read_blocks():
        yield block
        advance(block.shape[1] / SAMPLE_RATE_HZ)
