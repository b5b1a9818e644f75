"""The pages of a whole site or store: the map, the lists of birds and themes, health and the report."""

from http import HTTPStatus
from typing import Any

import numpy as np
from flask import Blueprint, Response, abort

from station.core.arrays import IntArray
from station.results.dataset import EventDataset
from station.storage.records import Run, StopReason
from station_tools.reporting.map_figure import create_map
from station_tools.reporting.report import render_report
from station_tools.reporting.site_selection import SiteSelection
from station_tools.reporting.time_figures import create_season_grid, create_song_lanes
from station_tools.web.context import (
    Pagination,
    get_complete_season,
    get_filtered_site,
    get_state,
    get_workspace,
    list_stations,
    render_page,
    summarize_state,
)
from station_tools.web.song_order import SongOrder, compute_lowest_certainty, describe_songs, rank_rows
from station_tools.web.workspace import WorkspaceState

LATEST_SONG_COUNT = 6
CARD_COUNT = 36  # on a page
LISTED_RUN_COUNT = 6

blueprint = Blueprint("site", __name__)


@blueprint.get("/")
def show_map() -> str:
    """Show the map and the timeline."""
    page_filter, site = get_filtered_site()
    selection = page_filter.select_songs(site)
    latest_rows = rank_rows(get_state(), selection.rows, SongOrder.NEWEST, None, LATEST_SONG_COUNT)
    lanes = create_song_lanes(selection)
    return render_page(
        "map.html",
        site,
        selection=selection,
        map=create_map(selection, marked_row=int(latest_rows[0]) if lanes else None),
        grid=create_season_grid(selection),
        lanes=lanes,
        latest_songs=describe_songs(get_state(), site, latest_rows),
    )


@blueprint.get("/birds")
def list_birds() -> str:
    """Show a card per bird."""
    page_filter, site = get_filtered_site()
    selection = page_filter.select_songs(site)
    pagination = Pagination.from_request(len(selection.birds), CARD_COUNT)
    cards = [(bird, _find_example_id(get_state(), bird.rows)) for bird in selection.birds[pagination.items]]
    return render_page("birds.html", site, selection=selection, cards=cards, pagination=pagination)


@blueprint.get("/themes")
def list_themes() -> str:
    """Show a card per theme."""
    page_filter, site = get_filtered_site()
    selection = page_filter.select_songs(site)
    themes = selection.season.labels.theme[selection.rows]
    names = list(themes.count_values())
    pagination = Pagination.from_request(len(names), CARD_COUNT)
    indices_by_theme = themes.group_rows()
    cards = [
        _describe_theme(selection, name, selection.rows[indices_by_theme[name]])
        for name in names[pagination.items]
    ]
    return render_page(
        "themes.html", site, selection=selection, cards=cards, theme_count=len(names), pagination=pagination
    )


@blueprint.get("/corrections")
def list_corrections() -> str:
    """Show the log, the latest first."""
    log = get_state().view.season.log[::-1]
    pagination = Pagination.from_request(len(log), CARD_COUNT)
    entries = [correction.to_dict() for correction in log[pagination.items]]
    return render_page("corrections.html", entries=entries, pagination=pagination)


@blueprint.get("/health")
def show_health() -> str:
    """Show each station's status, and its latest interruptions."""
    state = get_workspace().get_state()
    runs = [run for site in (state.view.sites.values() if state else ()) for run in site.summary.runs]
    latest_runs: dict[str, list[Run]] = {}
    for run in sorted(runs, key=lambda run: run.time, reverse=True):
        latest_runs.setdefault(run.station, []).append(run)
    return render_page(
        "health.html",
        stations=list_stations(),
        runs_by_station=latest_runs,
        run_count=LISTED_RUN_COUNT,
        unfinished_reason=StopReason.UNFINISHED,
    )


@blueprint.get("/state")
def get_summary() -> dict[str, Any]:
    """Answer an open page's poll, which also prompts the workspace to look for changes."""
    get_workspace().request_update()
    return summarize_state()


@blueprint.get("/report.html")
def download_report() -> Response:
    """Send the self-contained report, with a current census."""
    dataset = get_workspace().dataset
    if get_workspace().is_temporary:
        abort(HTTPStatus.NOT_FOUND, "A report needs a store.")
    season = get_complete_season()
    if not season.is_census_current:  # a dataset of its own, so that the pages need not wait for its lock
        season = EventDataset(dataset.path, dataset.config, dataset.library_directory).update_census()
    headers = {"Content-Disposition": "attachment; filename=report.html"}
    return Response(render_report(dataset, season), headers=headers)


def _describe_theme(selection: SiteSelection, name: str, rows: IntArray) -> dict[str, Any]:
    return {
        "name": name,
        "song_count": len(rows),
        "songs_by_bird": selection.season.birds.individual[rows].count_values(),
        "example_id": _find_example_id(get_state(), rows),
    }


def _find_example_id(state: WorkspaceState, rows: IntArray) -> str | None:
    """Return the clearest audible song, among those whose labels are most certain."""
    season = state.view.season
    rows = rows[state.has_audio[rows]]
    if not len(rows):
        return None
    scores = 100 * compute_lowest_certainty(season, rows).round(1) + np.nan_to_num(season.songs.snr_db[rows])
    return season.songs.get_ids(rows[[scores.argmax()]])[0]
