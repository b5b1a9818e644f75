"""The grids of songs, the queue of doubtful ones, and a single song."""

from dataclasses import replace
from http import HTTPStatus

import numpy as np
from flask import Blueprint, abort, render_template, request

from station.core.constants import SAMPLE_RATE_HZ
from station.core.events import SongEvent
from station.results.categorical import MISSING
from station_tools.reporting.map_figure import create_map
from station_tools.reporting.site_selection import SiteSelection
from station_tools.web.context import (
    Pagination,
    get_complete_season,
    get_filtered_site,
    get_state,
    get_workspace,
    render_page,
)
from station_tools.web.nearest_themes import find_nearest_themes
from station_tools.web.song_order import SongOrder, describe_songs, rank_rows, select_doubtful_rows

TILE_COUNT = 48  # on a page
CONTEXT_POINT_COUNT = 400  # of other songs on a song's map

blueprint = Blueprint("songs", __name__)


@blueprint.get("/songs")
@blueprint.get("/queue")
@blueprint.get("/rejected")
def list_songs() -> str:
    """Show a grid: a bird's or a theme's songs, the doubtful ones, or those marked as not a bird."""
    state = get_state()
    page_filter, site = get_filtered_site()
    selection = page_filter.select_songs(site, selects_rejected=request.path == "/rejected")
    rows = selection.rows
    subject = "bird" if page_filter.bird else "theme" if page_filter.theme else None
    order = request.args.get("order", SongOrder.OUTLIERS if subject else SongOrder.NEWEST, type=SongOrder)
    if request.path == "/queue":
        rows = select_doubtful_rows(selection.season, rows)
        subject = None
        order = SongOrder.OUTLIERS
    pagination = Pagination.from_request(len(rows), TILE_COUNT)
    page_rows = rank_rows(state, rows, order, subject, pagination.items.stop)[pagination.items]
    return render_page(
        "songs.html",
        site,
        selection=selection,
        subject=subject,
        order=order,
        song_count=len(rows),
        songs=describe_songs(state, site, page_rows),
        map=create_map(selection, max_point_count=CONTEXT_POINT_COUNT) if subject and len(rows) else None,
        pagination=pagination,
    )


@blueprint.get("/song")
def show_song() -> str:
    """Show one song with its evidence."""
    state = get_state()
    workspace = get_workspace()
    season = state.view.season
    row = int(season.songs.find_id_rows([request.args.get("id", "")])[0])
    with workspace.dataset.open_store("songs") as store:
        event = None if row == MISSING else store.find_value(SongEvent, season.songs.id[row].decode())
    site_key = season.labels.site.get_value(row) if event else None
    if not (event and site_key):
        get_complete_season()  # it may be among the songs that are still being read
        abort(HTTPStatus.NOT_FOUND, "The store has no song with this id.")
    site = state.view.sites[site_key]
    (song,) = describe_songs(state, site, np.array([row]))
    waveform = workspace.audio.read_song(event.id)
    selection = SiteSelection(site=site, is_selected=site.is_at_site & season.labels.is_bird)
    site_rows = np.flatnonzero(site.is_at_site)
    index = int(np.searchsorted(site_rows, row))
    return render_page(
        "song.html",
        site,
        song=replace(song, has_audio=waveform is not None),
        event=event,
        local_time=event.time and state.view.is_dated[row] and event.time.astimezone(site.summary.time_zone),
        hours=float(site.song_hours[row]),
        duration_s=None if waveform is None else len(waveform) / SAMPLE_RATE_HZ,
        map=create_map(selection, marked_row=row, max_point_count=CONTEXT_POINT_COUNT)
        if event.position
        else None,
        has_recording=any(
            run.id == event.source and workspace.audio.may_have_recording(run) for run in site.summary.runs
        ),
        previous_ids=season.songs.get_ids(site_rows[max(0, index - 1) : index]),
        next_ids=season.songs.get_ids(site_rows[index + 1 : index + 2]),
    )


@blueprint.get("/song/themes")
def list_nearest_themes() -> str:
    """Return the part of a song's page that needs the encoder, and so is loaded after the rest."""
    workspace = get_workspace()
    themes = find_nearest_themes(workspace, get_state().view.season, request.args.get("id", ""))
    return render_template("nearest_themes.html", workspace=workspace, themes=themes)
