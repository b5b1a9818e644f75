"""The recordings of a store, and a recording's spectrogram with its events."""

import math
from functools import lru_cache
from http import HTTPStatus

import numpy as np
from flask import Blueprint, Response, abort, request

from station.audio.recording import Recording
from station.core.events import SongEvent
from station_tools.web.audio_sources import read_channel
from station_tools.web.context import (
    Pagination,
    get_complete_season,
    get_filtered_site,
    get_state,
    get_workspace,
    render_page,
)
from station_tools.web.media import STRIP_TILE_S, SUFFIX, encode_audio, send_audio, send_strip_tile
from station_tools.web.song_order import describe_songs

SECTION_S = 300  # of a recording, on one page
LISTED_RECORDING_COUNT = 50

blueprint = Blueprint("recordings", __name__)


@blueprint.get("/recordings")
def list_recordings() -> str:
    """Show a site's recordings."""
    _, site = get_filtered_site()
    runs = [run for run in site.summary.runs if run.recording]
    pagination = Pagination.from_request(len(runs), LISTED_RECORDING_COUNT)
    song_counts = get_complete_season().songs.source.count_values()
    return render_page(
        "recordings.html", site, runs=runs[pagination.items], song_counts=song_counts, pagination=pagination
    )


@blueprint.get("/recording")
def show_recording() -> str:
    """Show the section of a recording that contains the second `at`."""
    state = get_state()
    songs = get_complete_season().songs
    source = request.args.get("source", "")
    recording, channel_index, at_s = _parse_request()
    site = next(
        site for site in state.view.sites.values() if any(run.id == source for run in site.summary.runs)
    )
    start_s = at_s // SECTION_S * SECTION_S
    end_s = min(start_s + SECTION_S, recording.duration_s)
    is_within = (songs.start_s < end_s) & (songs.start_s + songs.duration_s > start_s)
    rows = np.flatnonzero(songs.source.match_values({source}) & is_within)
    with get_workspace().dataset.open_store("songs") as store:
        pairs = [(song, store.find_value(SongEvent, song.id)) for song in describe_songs(state, site, rows)]
    return render_page(
        "recording.html",
        site,
        recording=recording,
        source=source,
        microphone=channel_index + 1,
        start_s=int(start_s),
        duration_s=end_s - start_s,
        at_s=at_s,
        section_s=SECTION_S,
        songs=[(song, event) for song, event in pairs if event],
    )


@blueprint.get(f"/media/recording.{SUFFIX}")
def send_recording(suffix: str) -> Response:
    """Send the section of audio, or the tile of the spectrogram, that starts at the second `at`."""
    recording, channel_index, at_s = _parse_request()
    if suffix == "wav":
        return send_audio(_encode_section(recording, channel_index, at_s))
    return send_strip_tile(read_channel(recording, channel_index, at_s, at_s + STRIP_TILE_S))


@lru_cache(1)  # a player asks for one file in several ranges
def _encode_section(recording: Recording, channel_index: int, start_s: float) -> bytes:
    return encode_audio(read_channel(recording, channel_index, start_s, start_s + SECTION_S))


def _parse_request() -> tuple[Recording, int, float]:
    recording = get_workspace().audio.find_recording(request.args.get("source", ""))
    if not recording:
        abort(
            HTTPStatus.NOT_FOUND, "The recording has moved or changed; name its directory with --recordings."
        )
    microphone = request.args.get("microphone", 1, type=int)
    at_s = request.args.get("at", 0.0, type=float)
    if not (1 <= microphone <= recording.channel_count and math.isfinite(at_s)):
        abort(HTTPStatus.BAD_REQUEST, "The recording has no such microphone or time.")
    return recording, microphone - 1, max(0.0, min(at_s, recording.duration_s - 0.01))
