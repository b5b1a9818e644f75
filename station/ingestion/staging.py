"""The part of a recording's analysis that depends on no other recording, and the file that holds its results.

Any process can stage a recording. The file appears atomically, so a resumed analysis can use one that exists.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec
import numpy as np

from station.audio.recording import Recording
from station.audio.selections import Selection
from station.core.arrays import FloatArray
from station.core.events import Identification, SongEvent
from station.core.outputs import write_atomically
from station.detection.speech_screen import ScreenedAudio
from station.identification.identifier import SongIdentifier
from station.pipeline.batch import AdvanceProgress, detect_songs
from station.pipeline.event_builder import Conditions, Detection, EventBuilder
from station.pipeline.sources import AudioSource
from station.storage.audio_sampler import select_minutes
from station.storage.clip_store import Clip, encode_clip

# A row of `identifications` is written before its song is learned from, and completed afterwards.
SCHEMA_SQL = """
CREATE TABLE songs (id TEXT UNIQUE, event BLOB NOT NULL, features BLOB NOT NULL, flac BLOB, waveform BLOB);
CREATE TABLE minutes (start_s REAL NOT NULL, flac BLOB NOT NULL);
CREATE TABLE identifications (id TEXT PRIMARY KEY, library_revision INTEGER NOT NULL, result BLOB)
"""


@dataclass(frozen=True, kw_only=True)
class RecordingTask:
    """One recording, and how to analyse it for a store."""

    recording: Recording
    source: str  # its fingerprint
    parts: tuple[str, ...]  # the fingerprints of its consecutive takes
    start: datetime | None
    selections: Sequence[Selection] | None
    settings_digest: str  # of everything but the audio that its records depend on
    sampled_fraction: float  # of its audio, as random minutes
    is_learning: bool  # the store's writer identifies its songs, since each may change the library
    staging_path: Path
    is_stored: bool  # already, with these settings

    @property
    def needs_staging(self) -> bool:
        """Whether the audio has yet to be read."""
        return not (self.is_stored or self.staging_path.exists())


def stage_recording(
    task: RecordingTask, builder: EventBuilder, identifier: SongIdentifier, advance: AdvanceProgress
) -> None:
    """Write `task.staging_path`. `identifier` is that of `builder`, and does not learn."""
    config = builder.config
    source = AudioSource.from_recording(task.recording, config, task.start)
    conditions = Conditions(
        temperature=config.array.temperature, defers_identification=task.is_learning, is_isolated=True
    )
    detections = detect_songs(builder, task.selections, conditions, task.recording, source, advance)
    songs = (
        _encode_song(
            detection, identifier, is_learning=task.is_learning, has_clip=bool(config.storage.clips_mb)
        )
        for detection in detections
    )
    with write_atomically(task.staging_path) as path, closing(sqlite3.connect(path)) as database:
        database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {SCHEMA_SQL}")
        with database:
            database.executemany("INSERT INTO songs VALUES (?, ?, ?, ?, ?)", songs)
            database.executemany("INSERT INTO minutes VALUES (?, ?)", _encode_minutes(task))


class StagedRecording:
    """Reads a staging file, and journals the identifications that learning makes unrepeatable."""

    def __init__(self, task: RecordingTask) -> None:
        self._task = task
        self._database = sqlite3.connect(task.staging_path)
        if task.is_learning:
            self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        """Close the database connection."""
        self._database.close()

    def list_events(self) -> list[SongEvent]:
        """Return the songs in order of detection, without the array check and without individuals."""
        rows = self._database.execute("SELECT event FROM songs ORDER BY rowid")
        return [msgspec.json.decode(content, type=SongEvent) for (content,) in rows]

    def read_features(self, song_id: str) -> bytes:
        """Return a song's serialized features."""
        return self._read_column("features", song_id)

    def read_waveform(self, song_id: str) -> FloatArray | None:
        """Return a song's cleaned audio, unless it may contain speech."""
        content = self._read_column("waveform", song_id)
        return np.frombuffer(content, np.float32).copy() if content else None

    def read_clips(self, events: Sequence[SongEvent]) -> Iterator[Clip]:
        """Yield the clips of `events` that passed the speech screen, and then the random minutes."""
        for event in events:
            flac = self._read_column("flac", event.id)
            if flac:
                yield Clip.from_song(event, flac)
        for start_s, flac in self._database.execute("SELECT start_s, flac FROM minutes"):
            yield Clip.from_minute(self._task.source, start_s, flac)

    def begin_identification(self, song_id: str, library_revision: int) -> tuple[int, Identification | None]:
        """Return the library's revision before the first attempt at a song, and that attempt's result."""
        with self._database as database:
            insert = "INSERT OR IGNORE INTO identifications VALUES (?, ?, NULL)"
            database.execute(insert, (song_id, library_revision))
            query = "SELECT library_revision, result FROM identifications WHERE id = ?"
            first_revision, result = database.execute(query, [song_id]).fetchone()
        return first_revision, result and msgspec.json.decode(result, type=Identification)

    def end_identification(self, song_id: str, identification: Identification) -> None:
        """Record the result that later attempts return."""
        with self._database as database:
            row = msgspec.json.encode(identification), song_id
            database.execute("UPDATE identifications SET result = ? WHERE id = ?", row)

    def _read_column(self, column: str, song_id: str) -> bytes:
        (content,) = self._database.execute(f"SELECT {column} FROM songs WHERE id = ?", [song_id]).fetchone()
        return bytes(content or b"")


def _encode_song(
    detection: Detection, identifier: SongIdentifier, *, is_learning: bool, has_clip: bool
) -> tuple[str, bytes, bytes, bytes | None, bytes | None]:
    """Audio that may contain speech is never written, so the models that need it run now."""
    event = detection.event
    flac = encode_clip(detection.audio) if has_clip or is_learning else None
    if is_learning and not flac:
        event = event.replace_identification(identifier.identify_song(detection.audio, detection.features))
    waveform = detection.audio.waveform.astype(np.float32).tobytes() if is_learning and flac else None
    return event.id, msgspec.json.encode(event), detection.features.to_bytes(), flac, waveform


def _encode_minutes(task: RecordingTask) -> Iterator[tuple[float, bytes]]:
    for start_s, end_s in select_minutes(task.source, task.recording.duration_s, task.sampled_fraction):
        waveform = np.concatenate([block[0].copy() for block in task.recording.read_blocks(start_s, end_s)])
        flac = encode_clip(ScreenedAudio(waveform))
        if flac:
            yield start_s, flac
