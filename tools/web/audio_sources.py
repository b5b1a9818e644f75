"""Find a song's audio: its stored clip, or else the recording that it was detected in."""

import threading
from contextlib import closing
from functools import cache, lru_cache
from pathlib import Path

import msgspec
import numpy as np

from station.audio.discovery import find_recordings
from station.audio.recording import Recording
from station.config.schema import Config
from station.core.arrays import BoolArray, FloatArray
from station.core.errors import InputError
from station.core.events import SongEvent
from station.results.categorical import MISSING
from station.results.dataset import EventDataset
from station.results.song_table import compute_key
from station.storage.clip_store import ClipStore
from station.storage.paths import CLIPS_FILENAME
from station.storage.records import Run, Snapshot
from station_tools.reporting.season_view import SeasonView

EXCERPT_MARGIN_S = 0.15
MAX_EXCERPT_S = 60
CACHED_KEY_COUNT = 2**18


class AudioSources:
    """The clips and recordings of one store. Its methods may be called from any thread."""

    def __init__(
        self, dataset: EventDataset, recordings_directory: Path | None, *, uses_recordings: bool
    ) -> None:
        """`recordings_directory` is searched for recordings that are no longer where they were analysed."""
        self._dataset = dataset
        self._recordings_directory = recordings_directory
        self._uses_recordings = uses_recordings
        self._compute_key = lru_cache(CACHED_KEY_COUNT)(compute_key)
        self._index_recordings = cache(_index_recordings)
        self._recordings: dict[str, Recording] = {}  # by source
        self._search_lock = threading.Lock()

    def find_audible_songs(self, view: SeasonView) -> BoolArray:
        """Return which songs have a clip, or a recording that is likely to be found."""
        songs = view.season.songs
        runs = (run for site in view.sites.values() for run in site.summary.runs)
        is_audible = songs.source.match_values({run.id for run in runs if self.may_have_recording(run)})
        if (self._dataset.path / CLIPS_FILENAME).is_file():
            with closing(ClipStore(self._dataset.path)) as clips:
                keys = np.fromiter(map(self._compute_key, clips.list_shuffled_ids("song")), np.int64)
            rows = songs.find_rows(keys)
            is_audible[rows[rows != MISSING]] = True
        return is_audible

    def may_have_recording(self, run: Run) -> bool:
        """Return whether `find_recording` has anywhere to look, without reading any file."""
        return bool(self._list_search_paths(run))

    def find_recording(self, source: str) -> Recording | None:
        """Return the recording whose fingerprint is `source`, so never another file that has its path."""
        with self._search_lock:
            if source not in self._recordings:
                self._search_recording(source)
            return self._recordings.get(source)

    def read_song(self, song_id: str) -> FloatArray | None:
        """Return a song's cleaned clip, or else its excerpt of the first microphone."""
        if (self._dataset.path / CLIPS_FILENAME).is_file():
            with closing(ClipStore(self._dataset.path)) as clips:
                waveform = clips.read_clip(song_id)
            if waveform is not None:
                return waveform
        with self._dataset.open_store("songs") as store:
            event = store.find_value(SongEvent, song_id)
        recording = self.find_recording(event.source) if event else None
        if not (event and recording):
            return None
        end_s = min(event.end_s + EXCERPT_MARGIN_S, event.start_s + MAX_EXCERPT_S)
        return read_channel(recording, 0, max(0, event.start_s - EXCERPT_MARGIN_S), end_s)

    def _list_search_paths(self, run: Run) -> list[Path]:
        """Consecutive takes are one recording, which only a search of their parent directory finds."""
        if not (run.recording and self._uses_recordings):
            return []
        path = Path(run.recording)
        try:
            paths = [path, path.parent] if path.exists() else []
        except (OSError, ValueError):
            paths = []
        return [*filter(None, [self._recordings_directory]), *paths]

    def _search_recording(self, source: str) -> None:
        with self._dataset.open_store("recordings") as store:
            run = store.find_value(Run, source)
            deployment = store.find_value(Snapshot, run.deployment) if run else None
        if not (run and deployment):
            return
        snapshot = deployment.snapshot
        audio = {"channels": snapshot.get("channels"), "tracks": snapshot.get("tracks")}
        config = msgspec.convert({"array": snapshot["array"], "audio": audio}, Config)
        for path in self._list_search_paths(run):
            recording = self._index_recordings(path, config).get(source)
            if recording:
                self._recordings[source] = recording
                return


def read_channel(recording: Recording, channel_index: int, start_s: float, end_s: float) -> FloatArray:
    """Return one microphone's audio at the pipeline's sample rate."""
    blocks = [block[channel_index].copy() for block in recording.read_blocks(start_s, end_s)]
    if not blocks:
        raise InputError(f"{recording.path}: has no audio from {start_s:g} s; choose an earlier time")
    return np.concatenate(blocks)


def _index_recordings(path: Path, config: Config) -> dict[str, Recording]:
    try:
        recordings, _ = find_recordings(path, config)
    except InputError:
        return {}
    return {recording.compute_fingerprint(): recording for recording in recordings}
