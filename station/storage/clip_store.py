"""The clip store: the audio of songs and of random minutes, within a size budget.

Each clip has a pseudo-random sampling key, and the highest keys are evicted first, so the rest stay a uniform
sample. Random minutes, and the first song of each theme, day and 10 dB of SNR, are evicted last.
"""

import hashlib
import io
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import soundfile
import soxr

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.core.database import DEFAULT_TIMEOUT_S, enable_write_ahead_log, open_database
from station.core.events import SongEvent
from station.detection.speech_screen import SCREEN_SAMPLE_RATE_HZ, ScreenedAudio
from station.storage.paths import CLIPS_FILENAME

log = logging.getLogger(__name__)

MIGRATIONS = (
    """
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE clips (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        kind TEXT NOT NULL,
        stratum TEXT UNIQUE,
        lot INTEGER NOT NULL
    );
    CREATE INDEX first_to_go ON clips (stratum IS NULL, lot);
    CREATE TABLE sounds (number INTEGER PRIMARY KEY, flac BLOB NOT NULL)
    """,
)
CLIP_SAMPLE_RATE_HZ = SCREEN_SAMPLE_RATE_HZ  # 22.05 kHz
MINUTE_S = 60
BUDGET_TOLERANCE = 1.01
PEAK_AMPLITUDE = 0.25  # of full scale; the two unused bits make the FLAC smaller
AMPLITUDE_EPSILON = 1e-12
STRATUM_WIDTH_DB = 10
SAMPLING_KEY_BYTES = 7
SAMPLING_KEY_LIMIT = 1 << 8 * SAMPLING_KEY_BYTES


@dataclass(frozen=True, kw_only=True)
class Clip:
    """Audio from `encode_clip`."""

    id: str
    kind: str  # song or minute
    stratum: str | None  # the first clip of each is evicted last
    flac: bytes

    @classmethod
    def from_song(cls, song: SongEvent, flac: bytes) -> Self:
        """Return the clip of an identified song."""
        return cls(id=song.id, kind="song", stratum=_format_stratum(song), flac=flac)

    @classmethod
    def from_minute(cls, source: str, start_s: float, flac: bytes) -> Self:
        """Return the clip of a random minute."""
        clip_id = format_minute_id(source, start_s)
        return cls(id=clip_id, kind="minute", stratum=clip_id, flac=flac)


class ClipStore:
    """FLAC clips in clips.sqlite. A clip that may contain speech is never stored."""

    def __init__(
        self, directory: Path, budget_mb: float | None = None, timeout_s: float = DEFAULT_TIMEOUT_S
    ) -> None:
        """With no `budget_mb`, the clips are only read."""
        self._budget_bytes = (budget_mb or 0) * 1e6
        self._database = open_database(
            directory / CLIPS_FILENAME, MIGRATIONS, writing=budget_mb is not None, timeout_s=timeout_s
        )
        if budget_mb is not None:
            enable_write_ahead_log(self._database)

    @property
    def is_over_budget(self) -> bool:
        """Whether the budget was lowered below the stored clips. That only stops additions."""
        return self._get_size_bytes() > BUDGET_TOLERANCE * self._budget_bytes

    def check_writable(self) -> None:
        """Raise sqlite3.DatabaseError unless the clips can be read and written."""
        with self._database as database:
            database.execute("DELETE FROM clips WHERE number = (SELECT max(number) + 1 FROM clips)")

    def close(self) -> None:
        """Close the database connection."""
        self._database.close()

    def add_song(self, song: SongEvent, audio: ScreenedAudio) -> None:
        """Store the cleaned audio of a song."""
        flac = None if self.is_over_budget or self._would_evict(song) else encode_clip(audio)
        if flac:
            self.insert_clips([Clip.from_song(song, flac)])

    def add_minute(self, source: str, start_s: float, waveform: FloatArray) -> None:
        """Store a random minute of the capture run `source`, given at CLIP_SAMPLE_RATE_HZ."""
        audio = ScreenedAudio(waveform, sample_rate_hz=CLIP_SAMPLE_RATE_HZ)
        flac = None if self.is_over_budget else encode_clip(audio)
        if flac:
            self.insert_clips([Clip.from_minute(source, start_s, flac)])

    def list_shuffled_ids(self, kind: str) -> list[str]:
        """Return ids in the order of their sampling keys, so that any prefix is a random sample."""
        query = "SELECT id FROM clips WHERE kind = ? ORDER BY lot"
        return [clip_id for (clip_id,) in self._database.execute(query, [kind])]

    def read_flac(self, clip_id: str) -> bytes | None:
        """Return a clip as it is stored, or None if it is absent."""
        query = "SELECT CAST(flac AS BLOB) FROM clips JOIN sounds USING (number) WHERE id = ?"
        row = self._database.execute(query, [clip_id]).fetchone()
        return row[0] if row else None

    def read_clip(self, clip_id: str) -> FloatArray | None:
        """Return a clip at the pipeline's sample rate, or None if it is absent or damaged."""
        flac = self.read_flac(clip_id)
        if flac is None:
            return None
        try:
            waveform, sample_rate_hz = soundfile.read(io.BytesIO(flac), dtype="float32")
        except soundfile.LibsndfileError:
            log.warning("The clip of %s is damaged, and is left out.", clip_id)
            return None
        resampled: FloatArray = soxr.resample(waveform, sample_rate_hz, SAMPLE_RATE_HZ)
        return resampled

    def delete_clips(self, byte_count: int) -> None:
        """Return at least `byte_count` bytes to the file system, as far as there are clips."""
        with self._database:
            self._evict_clips(self._get_size_bytes() - byte_count)
        self._database.execute("PRAGMA wal_checkpoint")  # only this truncates the file

    def delete_recordings(self, sources: Iterable[str], song_ids: Iterable[str]) -> None:
        """Delete the random minutes of `sources`, and the clips of `song_ids`."""
        id_ranges = [(f"{source} ", f"{source}!") for source in sources]  # "!" follows " " in ASCII
        id_ranges += [(song_id, song_id) for song_id in song_ids]
        with self._database as database:
            for id_range in id_ranges:
                query = "DELETE FROM clips WHERE id BETWEEN ? AND ? RETURNING number"
                rows = database.execute(query, id_range).fetchall()
                database.executemany("DELETE FROM sounds WHERE number = ?", rows)

    def insert_clips(self, clips: Iterable[Clip]) -> None:
        """Add clips in one transaction, and evict others until the store fits its budget."""
        with self._database as database:
            for clip in clips:
                stratum = None if self._has_stratum(clip.stratum) else clip.stratum
                row = clip.id, clip.kind, stratum, compute_sampling_key(clip.id)
                cursor = database.execute("INSERT OR IGNORE INTO clips VALUES (NULL, ?, ?, ?, ?)", row)
                if cursor.rowcount:
                    database.execute("INSERT INTO sounds VALUES (?, ?)", (cursor.lastrowid, clip.flac))
                self._evict_clips(self._budget_bytes)

    def _would_evict(self, song: SongEvent) -> bool:
        """Return whether the store is full and the song's clip would be evicted first, as most then are."""
        if self._get_size_bytes() * BUDGET_TOLERANCE < self._budget_bytes or not self._has_stratum(
            _format_stratum(song)
        ):
            return False
        query = "SELECT max(lot) FROM clips WHERE (stratum IS NULL) = 1"  # as written in the index
        (highest_key,) = self._database.execute(query).fetchone()
        return highest_key is not None and compute_sampling_key(song.id) > highest_key

    def _has_stratum(self, stratum: str | None) -> bool:
        return bool(self._database.execute("SELECT 1 FROM clips WHERE stratum = ?", [stratum]).fetchone())

    def _get_size_bytes(self) -> int:
        query = """
            SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size
        """
        return int(self._database.execute(query).fetchone()[0])

    def _evict_clips(self, max_bytes: float) -> None:
        while self._get_size_bytes() > max_bytes:
            query = "SELECT number FROM clips ORDER BY stratum IS NULL DESC, lot DESC LIMIT 1"
            row = self._database.execute(query).fetchone()
            if not row:
                return
            self._database.execute("DELETE FROM clips WHERE number = ?", row)
            self._database.execute("DELETE FROM sounds WHERE number = ?", row)


def _format_stratum(song: SongEvent) -> str:
    theme = song.theme.name if song.theme and not song.theme.new else None
    return f"{song.time and song.time.date()} {song.snr_db // STRATUM_WIDTH_DB:.0f} {theme}"


def format_minute_id(source: str, start_s: float) -> str:
    """Return the clip id of the random minute at `start_s` of a capture run or recording."""
    return f"{source} {start_s:.3f}"


def compute_sampling_key(clip_id: str) -> int:
    """Return a pseudo-random integer below SAMPLING_KEY_LIMIT."""
    return int.from_bytes(hashlib.sha256(clip_id.encode()).digest()[:SAMPLING_KEY_BYTES])


def encode_clip(audio: ScreenedAudio) -> bytes | None:
    """Return audio as FLAC at CLIP_SAMPLE_RATE_HZ, or None if it may contain speech."""
    if audio.contains_speech:
        return None
    waveform = audio.decimated_waveform
    flac = io.BytesIO()
    gain = PEAK_AMPLITUDE / (np.abs(waveform).max(initial=0) + AMPLITUDE_EPSILON)
    soundfile.write(flac, waveform * gain, CLIP_SAMPLE_RATE_HZ, "PCM_16", format="FLAC")
    return flac.getvalue()
