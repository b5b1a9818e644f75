"""The public Python API. The commands and the archive call these functions too.

Every function raises `InputError` for bad input, with the cause and the remedy, or `OSError` for a path that
cannot be read. Arrays of audio have shape (samples,) or (samples, channels), as soundfile returns them.
The pipeline and the stores are imported by the functions that use them, so that the others start quickly.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from station.audio.files import list_labelled_files, read_song
from station.audio.recording import Recording
from station.audio.samples import prepare_song
from station.config.loader import check_array
from station.config.schema import Config
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.core.errors import InputError
from station.core.events import Identification, SongEvent
from station.core.progress import track_progress
from station.identification import similarity
from station.identification.encoder import SiameseEncoder
from station.identification.features import SongFeatures
from station.identification.identifier import SongIdentifier
from station.identification.library import Library
from station.identification.loading import create_identifier, get_cached_identifier

if TYPE_CHECKING:
    from station.core.partial_events import AnySongEvent
    from station.localization.result import LocalizationResult
    from station.pipeline.batch import Batch
    from station.pipeline.event_builder import EventBuilder
    from station.pipeline.rejections import RejectedSound
    from station.results.correcting import CorrectionResult
    from station.results.individuals import Individual

StrPath = str | os.PathLike[str]


def open_library(directory: StrPath, *, create: bool = False) -> Library:
    """Open a library of themes and species. It is a context manager, or call its `close`."""
    return Library(Path(directory), create=create)


def enroll_examples(
    library: Library,
    examples: StrPath | Mapping[str, Sequence[StrPath | FloatArray]],
    *,
    species: bool = False,
    config: Config | None = None,
) -> dict[str, int]:
    """Add example songs to a library, all or none. Return the number of files of each name.

    Args:
        examples: A directory with a subdirectory of audio files per name, or the files by name. A mono
            array at SAMPLE_RATE_HZ, as from `read_song_audio` or `extract_songs`, may replace a file.
        species: The names are species, not themes.
    """
    files_by_name = examples if isinstance(examples, Mapping) else list_labelled_files(Path(examples))
    named_examples = [(name, example) for name, files in files_by_name.items() for example in files]
    songs = ((name, _read_example(example)) for name, example in track_progress(named_examples, "Enrolling"))
    library.enroll_examples("species" if species else "theme", songs)
    SongIdentifier(config or Config(), library).save_embeddings()
    return {name: len(paths) for name, paths in files_by_name.items()}


def analyze_recording(
    recording: StrPath | Recording,
    config: Config | None = None,
    *,
    library: Library | None = None,
    classifier: StrPath | None = None,
    learn: bool = False,
    selections: StrPath | None = None,
    start: datetime | None = None,
    time_zone: tzinfo | str | None = None,
    store: StrPath | None = None,
) -> Iterator[SongEvent]:
    """Yield the song events of a file, a take's directory or a card, as `station analyze` does.

    The audio is streamed. The errors of unreadable recordings are raised after the events of the others.

    Args:
        config: Without an array, each file of one or two channels is a recording, with no positions.
        library: Identifies themes and species.
        classifier: A model from `station-tools train themes`.
        learn: Add a theme to `library` for each song that matches none.
        selections: A table of time ranges. Each gives one event, and the detector is skipped.
        start: When a single recording began, with its time zone.
        time_zone: Of the recorder's clock, for the start times in its files.
        store: A storage directory, which receives each recording as the events are consumed. Without
            `library`, its own library identifies the songs, and learns if `storage.learn` is set.
    """
    from station.pipeline.batch import Batch

    config = _prepare_config(config)
    source = recording if isinstance(recording, Recording) else Path(recording)
    table = Path(selections) if selections else None
    batch = Batch.from_files(source, config, selections_path=table, start=start, time_zone=time_zone)
    if store:
        from station.ingestion.recording_store import store_batch

        return store_batch(batch, Path(store), config, library, classifier, learn=learn)
    return batch.generate_events(_create_builder(config, library, classifier, learn))


def analyze_audio(
    samples: ArrayLike,
    sample_rate_hz: int,
    config: Config | None = None,
    *,
    library: Library | None = None,
    classifier: StrPath | None = None,
    learn: bool = False,
    start: datetime | None = None,
) -> Iterator[SongEvent]:
    """Yield the song events of `samples`, of shape (samples, channels). See `analyze_recording`."""
    from station.pipeline.batch import Batch

    config = _prepare_config(config)
    batch = Batch.from_samples(samples, sample_rate_hz, config, start=start)
    return batch.generate_events(_create_builder(config, library, classifier, learn))


def extract_songs(
    audio: StrPath | ArrayLike,
    config: Config | None = None,
    *,
    sample_rate_hz: int | None = None,
    library: Library | None = None,
    classifier: StrPath | None = None,
    selections: StrPath | None = None,
    start: datetime | None = None,
    time_zone: tzinfo | str | None = None,
) -> Iterator[tuple[SongEvent, FloatArray]]:
    """Yield each song event with its cleaned audio: beamformed, mono, at SAMPLE_RATE_HZ.

    `audio` is a path, as for `analyze_recording`, or an array with its `sample_rate_hz`.
    """
    config = _prepare_config(config)
    batch = _create_batch(
        audio, config, sample_rate_hz, selections=selections, start=start, time_zone=time_zone
    )
    return batch.generate_songs(_create_builder(config, library, classifier, learn=False))


def list_rejected_sounds(
    audio: StrPath | ArrayLike,
    config: Config | None = None,
    *,
    sample_rate_hz: int | None = None,
    start: datetime | None = None,
    time_zone: tzinfo | str | None = None,
) -> Iterator["RejectedSound"]:
    """Yield each sound that triggered the detector and is not reported, as `station analyze --rejected` does.

    `audio` is a path, as for `analyze_recording`, or an array with its `sample_rate_hz`.
    """
    from station.pipeline.builder_cache import get_cached_builder

    config = _prepare_config(config)
    batch = _create_batch(audio, config, sample_rate_hz, selections=None, start=start, time_zone=time_zone)
    return batch.generate_rejected_sounds(get_cached_builder(config))


def localize_audio(clip: ArrayLike, sample_rate_hz: int, config: Config) -> "LocalizationResult":
    """Localize the strongest source in `clip`, of shape (samples, channels), whether it is a bird or not."""
    from station.pipeline.builder_cache import get_cached_builder
    from station.pipeline.pipeline import localize_clip
    from station.pipeline.sources import InMemoryRecording

    check_array(config)
    return localize_clip(
        get_cached_builder(config), InMemoryRecording.from_samples(clip, sample_rate_hz, config)
    )


def identify_audio(
    song: ArrayLike,
    sample_rate_hz: int,
    library: Library | None = None,
    *,
    config: Config | None = None,
    classifier: StrPath | None = None,
    learn: bool = False,
) -> Identification:
    """Return the theme and species of one song, which may have some background around it."""
    identifier = get_cached_identifier(config or Config(), library, classifier, learn=learn)
    return identifier.identify_song(prepare_song(song, sample_rate_hz))


def identify_file(
    path: StrPath,
    library: Library | None = None,
    *,
    config: Config | None = None,
    classifier: StrPath | None = None,
    learn: bool = False,
) -> Identification:
    """Return the theme and species of the song in an audio file, as `station identify` does."""
    identifier = get_cached_identifier(config or Config(), library, classifier, learn=learn)
    return identifier.identify_song(read_song(Path(path)))


def compute_similarity_matrix(
    songs: Iterable[ArrayLike], sample_rate_hz: int = SAMPLE_RATE_HZ, *, config: Config | None = None
) -> FloatArray:
    """Return the theme similarity of every two songs, which is at most 1, with shape (songs, songs)."""
    config = config or Config()
    encoder = SiameseEncoder(config.models.encoder)
    features = (
        SongFeatures.from_audio(prepare_song(song, sample_rate_hz), config.detect.band_hz) for song in songs
    )
    return similarity.compute_similarity_matrix(
        [encoder.compute_embedding(song_features) for song_features in features]
    )


def read_events(
    path: StrPath, *, library: Library | None = None, only: str | None = None
) -> Iterator["AnySongEvent"]:
    """Yield the latest revision of each song in a store, a JSON Lines file or an archive's results.

    The corrections are applied, and `individual` is that of the latest census where there has been one.

    Args:
        library: Gives the current names of renamed themes. The default is the store's own.
        only: A station, site or deployment.
    """
    from station.results.dataset import EventDataset
    from station.results.event_lists import read_corrected_events

    return read_corrected_events(
        EventDataset(Path(path), Config(), library.directory if library else None, only)
    )


def read_song_audio(store: StrPath, song_id: str) -> FloatArray | None:
    """Return a stored song's cleaned audio at SAMPLE_RATE_HZ, or None if its clip was not retained."""
    from station.storage.clip_store import ClipStore
    from station.storage.paths import CLIPS_FILENAME

    if not Path(store, CLIPS_FILENAME).is_file():
        raise InputError(f"{store}: holds no {CLIPS_FILENAME}; name a station's storage.directory")
    with closing(ClipStore(Path(store))) as clips:
        return clips.read_clip(song_id)


def count_individuals(
    events: Iterable["AnySongEvent"], *, library: Library | None = None, config: Config | None = None
) -> list["Individual"]:
    """Group songs into individual birds, as `station census` does.

    Events from `read_events` bring the identifiers, the corrections and the library of their store.
    """
    from station.results.event_lists import count_event_individuals

    return count_event_individuals(events, library, config or Config())


def correct_songs(
    path: StrPath,
    identifiers: str | Sequence[str],
    *,
    name: str | None = None,
    theme: str | None = None,
    species: str | None = None,
    not_bird: bool = False,
    library: Library | None = None,
) -> "CorrectionResult":
    """Correct songs, birds or themes of a store or a file of events, as `station correct` does.

    Args:
        identifiers: Song ids or unique prefixes of them, birds, or themes.
        name: The bird that sang them. Give exactly one of this, `theme`, `species` and `not_bird`.
    """
    from station.results import correcting
    from station.results.dataset import EventDataset

    dataset = EventDataset(Path(path), Config(), library.directory if library else None)
    field, value = correcting.select_field(name=name, theme=theme, species=species, not_bird=not_bird)
    return correcting.correct_songs(
        dataset, [identifiers] if isinstance(identifiers, str) else identifiers, field, value
    )


def undo_correction(
    path: StrPath, number: int | None = None, *, library: Library | None = None
) -> "CorrectionResult":
    """Withdraw the correction with `number`, or else the latest, as `station corrections undo` does."""
    from station.results import correcting
    from station.results.dataset import EventDataset

    return correcting.undo_correction(
        EventDataset(Path(path), Config(), library.directory if library else None), number
    )


def flatten_events(
    events: Iterable["AnySongEvent"], individuals: Iterable["Individual"] | None = None
) -> list[dict[str, Any]]:
    """Return a flat dictionary per event, with the columns of the CSV export.

    The column `individual` comes from `individuals`, the result of a census, or else from each event.
    """
    from station.results.song_rows import flatten_event

    if individuals is None:
        return [flatten_event(event, event.individual) for event in events]
    labels = {
        song_id: (individual.individual, probability)
        for individual in individuals
        for song_id, probability in zip(individual.songs, individual.probabilities, strict=True)
    }
    return [flatten_event(event, *labels.get(event.id, (None, None))) for event in events]


def _read_example(example: StrPath | FloatArray) -> FloatArray:
    if isinstance(example, str | os.PathLike):
        return read_song(Path(example), reject_silence=True)
    waveform = prepare_song(example, SAMPLE_RATE_HZ)
    if not waveform.any():
        raise InputError("examples: one is silent; leave it out")
    return waveform


def _prepare_config(config: Config | None) -> Config:
    """An array is optional, but must be able to localize."""
    if config and config.array.microphones:
        check_array(config)
    return config or Config()


def _create_batch(
    audio: StrPath | ArrayLike,
    config: Config,
    sample_rate_hz: int | None,
    *,
    selections: StrPath | None,
    start: datetime | None,
    time_zone: tzinfo | str | None,
) -> "Batch":
    from station.pipeline.batch import Batch

    if isinstance(audio, str | os.PathLike):
        table = Path(selections) if selections else None
        return Batch.from_files(Path(audio), config, selections_path=table, start=start, time_zone=time_zone)
    if selections or sample_rate_hz is None:
        raise InputError("audio: an array needs sample_rate_hz and takes no selections; or give a path")
    return Batch.from_samples(audio, sample_rate_hz, config, start=start)


def _create_builder(
    config: Config, library: Library | None, classifier: StrPath | None, learn: bool
) -> "EventBuilder":
    from station.pipeline.event_builder import EventBuilder

    return EventBuilder(config, create_identifier(config, library, classifier, learn=learn))
