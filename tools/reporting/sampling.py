"""Draw a blind validation sample: random clips that a user labels without seeing the station's results."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import soundfile

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.core.errors import InputError
from station.identification.features import BandHz
from station.results.dataset import EventDataset
from station.results.filters import select_site_rows
from station.results.spectrograms import draw_spectrogram, draw_tile
from station.storage.audio_sampler import is_sampled
from station.storage.clip_store import MINUTE_S, ClipStore
from station.storage.paths import CLIPS_FILENAME
from station.storage.recording_index import RecordingIndex
from station.storage.records import Run
from station_tools.reporting.pages import encode_image_url, normalize_peak, render_template
from station_tools.reporting.sample_key import (
    MINUTE_TABLE_FILENAME,
    PAGE_FILENAME,
    SONG_TABLE_FILENAME,
    SampleKey,
    parse_minute_id,
)

# Decoys are excerpts of random minutes. With them, a clip's presence does not imply a detection.
DECOYS_PER_SONG = 0.2
DECOY_DURATION_RANGE_S = (1.0, 3.0)
SEGMENT_S = 15  # of each spectrogram of a minute
SEGMENT_SIZE_PX = (1400, 130)
SEGMENT_DYNAMIC_RANGE_DB = 100


def draw_sample(dataset: EventDataset, directory: Path, *, song_count: int, minute_count: int) -> None:
    """Write the clips, a page that plays them, empty label tables and the key to `directory`."""
    if not (dataset.path / CLIPS_FILENAME).is_file():
        raise InputError(f"{dataset.path}: holds no {CLIPS_FILENAME}; name a station's storage.directory")
    rng = np.random.default_rng()
    with closing(ClipStore(dataset.path)) as clip_store:
        song_ids, minute_ids = _list_clip_ids(dataset, clip_store)
        song_ids = song_ids[:song_count]
        if not song_ids and not minute_ids:
            raise InputError(f"{dataset.path}: has no stored audio; check storage.clips_mb")
        decoy_count = round(DECOYS_PER_SONG * len(song_ids)) if minute_ids else 0

        def read_clip(clip_id: str) -> FloatArray:
            waveform = clip_store.read_clip(clip_id)
            if waveform is None:
                raise InputError(f"{dataset.path}: a clip was deleted during sampling; work on a backup")
            return waveform

        key = _create_key(song_ids, decoy_count, _select_minutes(minute_ids, minute_count, read_clip), rng)
        directory.mkdir(parents=True, exist_ok=True)
        song_images = {}
        for filename, song_id in key.songs.items():
            if song_id:
                waveform = read_clip(song_id)
            else:
                waveform = _extract_decoy(read_clip(minute_ids[rng.integers(len(minute_ids))]), rng)
            soundfile.write(directory / filename, normalize_peak(waveform), SAMPLE_RATE_HZ)
            song_images[filename] = encode_image_url(draw_tile(waveform, dataset.band_hz))
        minute_images = {}
        for filename, minute_id in key.minutes.items():
            waveform = read_clip(minute_id)
            soundfile.write(directory / filename, normalize_peak(waveform), SAMPLE_RATE_HZ)
            minute_images[filename] = _encode_segment_spectrograms(waveform, dataset.band_hz)
    page = render_template(
        "sample.html", song_images=song_images, minute_images=minute_images, segment_s=SEGMENT_S
    )
    (directory / PAGE_FILENAME).write_text(page, "utf-8")
    _write_label_tables(directory, key)
    key.write_file(directory)  # last, because it marks the sample as complete


def _list_clip_ids(dataset: EventDataset, clip_store: ClipStore) -> tuple[list[str], list[str]]:
    """Return the ids of the dataset's stored songs and of its random minutes, each in random order."""
    # Songs that a user has rejected stay in, since they count against the station's precision.
    season = dataset.load_season()
    dataset.check_only(season)
    dataset_song_ids = set(season.songs.get_ids(select_site_rows(season, dataset.only)))
    runs = [run for _, run in dataset.read_runs(season)]
    recording_fraction = _find_sampled_fraction(dataset, runs)
    fractions = {run.id: recording_fraction if run.recording else 1.0 for run in runs}
    song_ids = [clip_id for clip_id in clip_store.list_shuffled_ids("song") if clip_id in dataset_song_ids]
    minute_ids = [
        clip_id
        for clip_id in clip_store.list_shuffled_ids("minute")
        if is_sampled(clip_id, fractions.get(parse_minute_id(clip_id)[0], 0.0))
    ]
    return song_ids, minute_ids


def _find_sampled_fraction(dataset: EventDataset, runs: Sequence[Run]) -> float:
    """Return the lowest fraction of any recording. Minutes above it would favour those stored first."""
    with dataset.open_store("recordings") as store:
        entries = map(RecordingIndex(store).find_entry, (run.id for run in runs if run.recording))
        return min(
            (entry.sampled_fraction for entry in entries if entry and entry.sampled_fraction), default=1.0
        )


def _select_minutes(
    minute_ids: Sequence[str], minute_count: int, read_clip: Callable[[str], FloatArray]
) -> list[str]:
    """Return the first clips that last `minute_count` minutes together. Short files give shorter clips."""
    selected_ids = []
    duration_s = 0.0
    for minute_id in minute_ids:
        if round(duration_s) >= minute_count * MINUTE_S:
            break
        selected_ids.append(minute_id)
        duration_s += len(read_clip(minute_id)) / SAMPLE_RATE_HZ
    return selected_ids


def _create_key(
    song_ids: Sequence[str], decoy_count: int, minute_ids: Sequence[str], rng: np.random.Generator
) -> SampleKey:
    """Shuffle the decoys among the songs, and number the files."""
    clip_ids = [*song_ids, *[None] * decoy_count]
    shuffled_ids = [clip_ids[index] for index in rng.permutation(len(clip_ids))]
    return SampleKey(
        songs={f"song-{number:03}.wav": clip_id for number, clip_id in enumerate(shuffled_ids, 1)},
        minutes={f"minute-{number:02}.wav": clip_id for number, clip_id in enumerate(minute_ids, 1)},
    )


def _extract_decoy(minute: FloatArray, rng: np.random.Generator) -> FloatArray:
    min_duration_s, max_duration_s = DECOY_DURATION_RANGE_S
    start_sample = int(rng.uniform(0, max(0, len(minute) - max_duration_s * SAMPLE_RATE_HZ)))
    sample_count = int(rng.uniform(min_duration_s, max_duration_s) * SAMPLE_RATE_HZ)
    return minute[start_sample : start_sample + sample_count]


def _encode_segment_spectrograms(minute: FloatArray, band_hz: BandHz) -> list[str]:
    """The last segment is padded with silence, so that the page's time axis holds."""
    segment_count = math.ceil(round(len(minute) / SAMPLE_RATE_HZ, 2) / SEGMENT_S) or 1
    padded = np.pad(minute, (0, max(0, segment_count * SEGMENT_S * SAMPLE_RATE_HZ - len(minute))))
    return [
        encode_image_url(draw_spectrogram(segment, band_hz, SEGMENT_SIZE_PX, SEGMENT_DYNAMIC_RANGE_DB))
        for segment in np.array_split(padded, segment_count)
    ]


def _write_label_tables(directory: Path, key: SampleKey) -> None:
    song_rows = "".join(f"{filename},,\n" for filename in key.songs)
    minute_rows = "".join(f"{filename},\n" for filename in key.minutes)
    # The byte order mark makes Excel save theme names as UTF-8.
    (directory / SONG_TABLE_FILENAME).write_text(f"file,bird,theme\n{song_rows}", "utf-8-sig")
    (directory / MINUTE_TABLE_FILENAME).write_text(f"file,starts_s\n{minute_rows}")
