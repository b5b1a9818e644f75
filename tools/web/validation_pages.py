"""Blind validation: draw a sample, label it file by file, and show the scores."""

import threading
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any

import msgspec
import soundfile
from flask import Blueprint, Response, abort, request

from station.audio.files import compute_natural_sort_key
from station.core.constants import SAMPLE_RATE_HZ
from station.core.database import find_unused_directory
from station.core.errors import InputError
from station.identification.library import EntryStatus, normalize_name
from station.results.dataset import EventDataset
from station_tools.reporting.sample_key import KEY_FILENAME, MAX_MINUTE_COUNT, MAX_SONG_COUNT, SampleKey
from station_tools.reporting.sample_labels import (
    Onsets,
    SampleLabels,
    SongLabel,
    read_labels,
    read_page_labels,
    read_table_labels,
    write_page_labels,
)
from station_tools.reporting.sampling import draw_sample
from station_tools.reporting.scoring import is_drawn_from, score_labels
from station_tools.web.context import (
    format_url,
    get_complete_season,
    get_state,
    get_workspace,
    parse_body,
    render_page,
)
from station_tools.web.media import STRIP_TILE_S, SUFFIX, send_clip, send_strip_tile
from station_tools.web.nearest_themes import ThemeExample, list_library_themes

MAX_EXAMPLE_COUNT = 60

blueprint = Blueprint("validation", __name__)
_write_lock = threading.Lock()


class SampleRequest(msgspec.Struct, frozen=True, kw_only=True):
    """The size of a new sample."""

    songs: Annotated[int, msgspec.Meta(ge=0, le=MAX_SONG_COUNT)]
    minutes: Annotated[int, msgspec.Meta(ge=0, le=MAX_MINUTE_COUNT)]
    site: str | None = None


class LabelRequest(msgspec.Struct, frozen=True, kw_only=True):
    """The label of a song file, or the onsets in a minute."""

    is_bird: bool | None = None
    theme: str = ""
    onsets_s: Onsets | None = None


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A sample's directory, with its key and labels."""

    directory: Path
    key: SampleKey
    labels: SampleLabels

    @classmethod
    def from_directory(cls, directory: Path) -> "Sample":
        """Read a sample."""
        key = SampleKey.from_directory(directory)
        return cls(directory=directory, key=key, labels=read_labels(directory, key))

    @property
    def filenames(self) -> list[str]:
        """The songs, and then the minutes."""
        return [*self.key.songs, *self.key.minutes]

    def is_labelled(self, filename: str) -> bool:
        """Return whether a file has a label."""
        return filename in self.labels.songs or filename in self.labels.minutes

    def format_url(self, filename: str | None) -> str:
        """Return the URL of a file's page, or of the scores for None."""
        return (
            format_url("/validation/label", sample=self.directory.name, file=filename)
            if filename
            else "/validation"
        )

    def find_unlabelled(self, start_index: int = 0) -> str | None:
        """Return the next file without a label."""
        filenames = self.filenames[start_index:] + self.filenames[:start_index]
        return next((filename for filename in filenames if not self.is_labelled(filename)), None)


@blueprint.get("/validation")
def list_samples() -> str:
    """Show each sample's progress and scores, the latest first."""
    season = get_complete_season()
    entries = []
    for directory in reversed(_list_sample_directories()):
        entry: dict[str, Any] = {"name": directory.name, "problem": None}
        try:
            sample = Sample.from_directory(directory)
            if not is_drawn_from(sample.key, season):
                raise InputError(f"{directory}: was drawn from other songs; draw a new sample")
            entry |= {"sample": sample, "scores": score_labels(season, sample.key, sample.labels)}
        except (InputError, OSError) as error:
            entry["problem"] = str(error)
        entries.append(entry)
    return render_page(
        "validation.html",
        entries=entries,
        sites=list(get_state().view.sites.values()),
        max_song_count=MAX_SONG_COUNT,
        max_minute_count=MAX_MINUTE_COUNT,
    )


@blueprint.post("/validation")
def create_sample() -> dict[str, Any]:
    """Draw a sample into a new directory."""
    body = parse_body(SampleRequest)
    workspace = get_workspace()
    source = workspace.dataset
    dataset = EventDataset(source.path, source.config, source.library_directory, body.site or None)
    if not (body.songs or body.minutes):
        raise InputError("the sample would be empty; ask for songs or minutes")
    with _write_lock:
        directory = find_unused_directory(workspace.samples_directory, "sample")
        try:
            draw_sample(dataset, directory, song_count=body.songs, minute_count=body.minutes)
        except OSError as error:
            raise InputError(
                f"{directory}: {error.strerror}; name a writable directory with --samples"
            ) from None
    sample = Sample.from_directory(directory)
    return {"location": sample.format_url(sample.find_unlabelled())}


@blueprint.get("/validation/label")
def show_file() -> str:
    """Show one file. Nothing on the page depends on whether, or how, the station detected it."""
    sample, filename = _find_file()
    index = sample.filenames.index(filename)
    previous_name, next_name = [None, *sample.filenames, None][index : index + 3 : 2]
    with get_workspace().dataset.open_library() as library:
        themes = list_library_themes(library, get_state().view.season) if library else []
    examples = [
        ThemeExample(name=name, example_id=entry.example_ids[0])
        for name, entry in themes
        if entry.status != EntryStatus.UNCONFIRMED
    ]
    return render_page(
        "label_song.html" if filename in sample.key.songs else "label_minute.html",
        sample=sample,
        filename=filename,
        duration_s=soundfile.info(sample.directory / filename).duration,
        previous_url=sample.format_url(previous_name),
        next_url=sample.format_url(next_name),
        examples=examples[:MAX_EXAMPLE_COUNT],
        theme_names=[example.name for example in examples],
    )


@blueprint.post("/validation/label")
def save_label() -> dict[str, Any]:
    """Save one file's label, and return the page of the next file without one."""
    body = parse_body(LabelRequest)
    with _write_lock:
        sample, filename = _find_file()
        table_labels = read_table_labels(sample.directory, sample.key)
        if filename in table_labels.songs or filename in table_labels.minutes:
            raise InputError(f"{filename}: is labelled in the sample's CSV table; change it there")
        labels = read_page_labels(sample.directory, sample.key)
        if filename in sample.key.songs and body.is_bird is not None:
            theme = normalize_name(body.theme) if body.is_bird and body.theme.strip() else None
            labels.songs[filename] = SongLabel(is_bird=body.is_bird, theme=theme)
        elif filename in sample.key.minutes and body.onsets_s is not None:
            labels.minutes[filename] = sorted(body.onsets_s)
        else:
            raise InputError(f"{filename}: the label is of the wrong kind; reload the page")
        write_page_labels(sample.directory, labels)
    next_name = sample.find_unlabelled(sample.filenames.index(filename) + 1)
    return {"location": sample.format_url(None if next_name == filename else next_name)}


@blueprint.get(f"/media/sample.{SUFFIX}")
def send_sample_file(suffix: str) -> Response:
    """Send a file's audio or spectrogram, or the tile of a minute that starts at the second `at`."""
    sample, filename = _find_file()
    waveform, _ = soundfile.read(sample.directory / filename, dtype="float32")
    start_s = request.args.get("at", type=int)
    if start_s is None:
        return send_clip(waveform, suffix)
    return send_strip_tile(waveform[max(0, start_s) * SAMPLE_RATE_HZ :][: STRIP_TILE_S * SAMPLE_RATE_HZ])


def _list_sample_directories() -> list[Path]:
    parent = get_workspace().samples_directory.absolute()
    key_paths = [*parent.glob(KEY_FILENAME), *parent.glob(f"*/{KEY_FILENAME}")]
    return sorted((path.parent for path in key_paths), key=compute_natural_sort_key)


def _find_file() -> tuple[Sample, str]:
    """Both parameters are compared with what exists, and never joined to a path as they are."""
    directories = (path for path in _list_sample_directories() if path.name == request.args.get("sample"))
    sample = next(map(Sample.from_directory, directories), None)
    filename = request.args.get("file", "")
    if not (sample and filename in sample.filenames and Path(filename).name == filename):
        abort(HTTPStatus.NOT_FOUND, "There is no such sample or file.")
    return sample, filename
