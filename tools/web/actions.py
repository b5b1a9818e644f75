"""The requests that change a store: corrections, confirmations, enrolment, and undoing them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from flask import Blueprint
from msgspec import structs

import station
from station.core.errors import InputError
from station.identification.library import Library, normalize_name
from station.results.categorical import MISSING
from station.results.correcting import CorrectionResult, correct_songs, undo_correction
from station.results.corrections import CorrectedField
from station.results.season import SeasonResults
from station.storage.paths import get_library_path
from station_tools.reporting.pages import format_count
from station_tools.reporting.season_view import get_name_columns
from station_tools.web.context import get_filtered_site, get_state, get_workspace, parse_body
from station_tools.web.nearest_themes import list_library_themes
from station_tools.web.song_order import CERTAINTY_NAMES, compute_certainties

MAX_SELECTED_COUNT = 1000
MAX_FILTERED_COUNT = 100_000
FIELDS = {
    "bird": CorrectedField.INDIVIDUAL,
    "theme": CorrectedField.THEME,
    "species": CorrectedField.SPECIES,
    "not-bird": CorrectedField.NOT_BIRD,
}

Names = Annotated[list[str], msgspec.Meta(max_length=MAX_SELECTED_COUNT)]
Numbers = Annotated[list[Annotated[int, msgspec.Meta(ge=1)]], msgspec.Meta(max_length=MAX_SELECTED_COUNT)]

blueprint = Blueprint("actions", __name__, url_prefix="/actions")


class Edit(msgspec.Struct, frozen=True, kw_only=True):
    """A request on some songs, or on a whole bird or theme."""

    songs: Names = []
    is_filter: bool = False  # the songs are all that pass the filter in the URL
    bird: str | None = None
    theme: str | None = None
    field: str | None = None  # a key of FIELDS
    value: str = ""


class Undo(msgspec.Struct, frozen=True, kw_only=True):
    """What one action has added. With neither, the latest correction is meant."""

    corrections: Numbers = []
    examples: Numbers = []


@blueprint.post("/correct")
def correct_selection() -> dict[str, Any]:
    """Set one field. A bird or theme that gets another's name is merged with it."""
    edit = parse_body(Edit)
    identifiers = [f"song:{song_id}" for song_id in _list_song_ids(edit)]
    identifiers += [f"{kind}:{name}" for kind, name in (("bird", edit.bird), ("theme", edit.theme)) if name]
    if not identifiers or edit.field not in FIELDS:
        raise InputError("a correction needs songs and a field; select some songs")
    workspace = get_workspace()
    with workspace.change_store() as publish_season:
        result = correct_songs(workspace.dataset, identifiers, FIELDS[edit.field], edit.value)
        publish_season(result.season)
    name = "" if edit.field == "not-bird" else normalize_name(edit.value)
    outcome = f"{edit.field} “{name}”" if name else "not a bird"
    return _describe_results([result], f"{{songs}}: {outcome}") | {"name": name}


@blueprint.post("/confirm")
def confirm_selection() -> dict[str, Any]:
    """Pin the label `field` of each song, or else its least certain one."""
    edit = parse_body(Edit)
    groups = _group_by_label(get_state().view.season, edit)
    workspace = get_workspace()
    with workspace.change_store() as publish_season:
        results = [
            correct_songs(workspace.dataset, identifiers, FIELDS[field], value)
            for (field, value), identifiers in groups.items()
        ]
        publish_season(results[-1].season)
    return _describe_results(results, "{songs} confirmed")


@blueprint.post("/enroll")
def enroll_selection() -> dict[str, Any]:
    """Add the songs' clips to the library as examples of the theme `value`, and give them that theme."""
    from station.results.examples import read_stored_examples  # it imports the whole pipeline

    edit = parse_body(Edit)
    name = normalize_name(edit.value)
    if not edit.songs:
        raise InputError("there is nothing to enroll; select some songs")
    workspace = get_workspace()
    dataset = workspace.dataset
    season = get_state().view.season
    with workspace.change_store() as publish_season:
        waveforms = read_stored_examples(dataset, edit.songs)
        dataset.library_directory = dataset.library_directory or get_library_path(dataset.path).parent
        with Library(dataset.library_directory, create=True) as library:
            earlier_ids = _list_example_ids(library)
            entry = dict(list_library_themes(library, season)).get(name)
            config = structs.replace(
                dataset.config, detect=structs.replace(dataset.config.detect, band_hz=dataset.band_hz)
            )
            station.enroll_examples(library, {entry.name if entry else name: waveforms}, config=config)
            entry = library.find_entry("theme", entry.name if entry else name)
        example_ids = sorted(set(entry.example_ids) - earlier_ids)
        result = correct_songs(
            dataset, [f"song:{song_id}" for song_id in edit.songs], CorrectedField.THEME, name
        )
        publish_season(result.season)
    undo = {"corrections": [result.number] if result.number else [], "examples": example_ids}
    message = f"{format_count(len(example_ids), 'example')} added to “{name}”"
    return {"message": message, "undo": undo if any(undo.values()) else None}


@blueprint.post("/undo")
def undo_action() -> dict[str, Any]:
    """Withdraw corrections, and remove the examples that were enrolled with them."""
    undo = parse_body(Undo)
    workspace = get_workspace()
    dataset = workspace.dataset
    numbers: Sequence[int | None] = undo.corrections[::-1] if undo.corrections or undo.examples else [None]
    with workspace.change_store() as publish_season:
        with dataset.open_library() as library:
            if library:
                _remove_examples(library, set(undo.examples))
        results = [undo_correction(dataset, number) for number in numbers]
        publish_season(results[-1].season if results else dataset.load_season())
    undone = ", ".join(str(result.number) for result in results if result.number)
    return {"message": f"Correction {undone} undone" if undone else "Undone", "undo": None}


def _list_song_ids(edit: Edit) -> list[str]:
    if not edit.is_filter:
        return edit.songs
    page_filter, site = get_filtered_site()
    rows = page_filter.select_songs(site).rows
    if len(rows) > MAX_FILTERED_COUNT:
        raise InputError(
            f"the filter has over {MAX_FILTERED_COUNT:,} songs; narrow it, or correct the whole bird"
        )
    return site.view.season.songs.get_ids(rows)


def _describe_results(results: Sequence[CorrectionResult], message: str) -> dict[str, Any]:
    numbers = [result.number for result in results if result.number]
    if not numbers:
        return {"message": "Nothing changed: that is already so", "undo": None}
    song_count = sum(result.season.log[-1].song_count for result in results if result.number)
    return {
        "message": message.replace("{songs}", format_count(song_count, "song"), 1),
        "undo": {"corrections": numbers},
    }


def _group_by_label(season: SeasonResults, edit: Edit) -> dict[tuple[str, str], list[str]]:
    columns = get_name_columns(season)
    rows = season.songs.find_id_rows(edit.songs)
    if not len(rows) or MISSING in rows:
        raise InputError("the selected songs are not in the store; reload the page")
    groups = defaultdict(list)
    certainties = np.nan_to_num(compute_certainties(season, rows), nan=1).T
    for song_id, row, scores in zip(edit.songs, rows.tolist(), certainties, strict=True):
        fields = (
            [edit.field]
            if edit.field
            else [CERTAINTY_NAMES[index] for index in np.argsort(scores, kind="stable")]
        )
        labels = ((field, columns[field].get_value(row)) for field in fields if field in columns)
        label = next(((field, value) for field, value in labels if value), None)
        if not label:
            raise InputError(
                f"song {song_id[:8]} has no label to confirm; give it a bird, a theme or a species"
            )
        groups[label].append(f"song:{song_id}")
    return groups


def _list_example_ids(library: Library) -> set[int]:
    return {example_id for entry in library.list_entries() for example_id in entry.example_ids}


def _remove_examples(library: Library, example_ids: set[int]) -> None:
    for entry in library.list_entries() if example_ids else ():
        if example_ids.issuperset(entry.example_ids):
            library.remove_entries([entry])
            continue
        for example_id in example_ids.intersection(entry.example_ids):
            library.remove_example(entry, example_id)
