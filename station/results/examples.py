"""Enroll stored songs, or the selections of a recording, as examples in a library."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from station.audio.discovery import find_single_recording
from station.audio.selections import read_selections
from station.config.schema import Config
from station.core.arrays import FloatArray
from station.core.errors import InputError
from station.identification.identifier import SongIdentifier
from station.pipeline.batch import Batch
from station.pipeline.event_builder import EventBuilder
from station.results.categorical import MISSING
from station.results.dataset import EventDataset
from station.results.editing import find_song_rows
from station.results.song_rows import UNNAMED_ANNOTATION
from station.storage.clip_store import ClipStore


def read_stored_examples(dataset: EventDataset, identifiers: Sequence[str]) -> list[FloatArray]:
    """Return the clips of the songs with these ids, or unique prefixes of them."""
    dataset.check_clips()
    season = dataset.load_season()
    waveforms = []
    with closing(ClipStore(dataset.path)) as clips:
        for identifier, row in zip(identifiers, find_song_rows(season, identifiers).tolist(), strict=True):
            if row == MISSING:
                raise InputError(f"{dataset.path}: has no song {identifier!r}; see station export")
            waveform = clips.read_clip(season.songs.id[row].decode())
            if waveform is None:
                raise InputError(f"{dataset.path}: song {identifier} has no stored clip; choose another song")
            waveforms.append(waveform)
    return waveforms


def extract_selected_examples(
    audio_path: Path, table_path: Path, config: Config, name: str | None
) -> list[tuple[str, FloatArray]]:
    """Return the name and cleaned audio of each selection. Without `name`, those with a label are used."""
    recording = find_single_recording(audio_path, config)
    selections = read_selections(table_path, recording, with_labels=not name)
    selections = [
        selection for selection in selections if name or selection.label not in ("", UNNAMED_ANNOTATION)
    ]
    if not selections:
        raise InputError(
            f"{table_path}: has no labelled selection; fill in its Annotation column, or give --name"
        )
    batch = Batch(recordings=[recording], selections=selections)
    songs = batch.generate_songs(EventBuilder(config, SongIdentifier(config)))
    return [
        (name or selection.label.removeprefix("'"), waveform)
        for selection, (_, waveform) in zip(selections, songs, strict=True)
    ]
