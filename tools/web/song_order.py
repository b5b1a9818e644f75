"""Order songs for review, and describe each for its tile."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

import numpy as np

from station.core.arrays import FloatArray, IntArray
from station.results.categorical import MISSING
from station.results.season import SeasonResults
from station_tools.reporting.season_view import SiteView
from station_tools.web.workspace import WorkspaceState

CERTAINTY_NAMES = ("bird", "theme", "species", "detection")
PROBABILITY_STEP = 0.02  # a bird's songs that are equally probable to within this go by their distance
MAX_QUEUED_CERTAINTY = 0.95


class SongOrder(StrEnum):
    """The values appear in the URL."""

    OUTLIERS = "outliers"
    NEWEST = "newest"
    OLDEST = "oldest"


@dataclass(frozen=True, kw_only=True)
class SongTile:
    """What a list or a grid shows of a song."""

    id: str
    time: str
    bird: str | None
    theme: str | None
    species: str | None
    colour: str
    is_bird: bool
    is_corrected: bool
    has_audio: bool
    certainties: dict[str, float]  # by the names of CERTAINTY_NAMES that have a value


def compute_certainties(season: SeasonResults, rows: IntArray) -> FloatArray:
    """Return the score of each label in CERTAINTY_NAMES, with shape (4, rows). A missing one is NaN.

    A song that is left without a theme or species is certain to the extent that its best score is low.
    """
    songs = season.songs
    labels = season.labels
    match_scores = [
        np.where(is_corrected[rows], 1, np.where(column.codes[rows] == MISSING, 1 - score[rows], score[rows]))
        for column, score, is_corrected in (
            (labels.theme, songs.theme_score, labels.is_theme_corrected),
            (labels.species, songs.species_score, labels.is_species_corrected),
        )
    ]
    return np.stack([season.birds.probability[rows], *match_scores, songs.confidence[rows]])


def compute_lowest_certainty(season: SeasonResults, rows: IntArray) -> FloatArray:
    """Return the least certain label's score, or 1 for a song without any."""
    return np.asarray(np.fmin.reduce(compute_certainties(season, rows), axis=0, initial=1))


def select_doubtful_rows(season: SeasonResults, rows: IntArray) -> IntArray:
    """Return the rows that nobody has reviewed, and that have a label in doubt."""
    rows = rows[~season.is_corrected[rows]]
    return rows[compute_lowest_certainty(season, rows) < MAX_QUEUED_CERTAINTY]


def rank_rows(
    state: WorkspaceState, rows: IntArray, order: SongOrder, subject: str | None, count: int
) -> IntArray:
    """Return the first `count` of `rows`. Outliers that can be heard come first.

    Args:
        subject: "bird" or "theme" if all rows have the same one, of which they are then outliers.
    """
    season = state.view.season
    if order is SongOrder.OUTLIERS:
        keys = _compute_typicality(season, rows, subject) + 2 * ~state.has_audio[rows]
    else:
        keys = np.where(state.view.is_dated[rows], season.songs.time_s[rows], rows - len(season.songs))
        keys = -keys if order is SongOrder.NEWEST else keys
    if len(rows) > count:  # ties go by row, so that pages do not overlap
        is_candidate = keys <= np.partition(keys, count)[count]
        rows = rows[is_candidate]
        keys = keys[is_candidate]
    return rows[np.argsort(keys, kind="stable")[:count]]


def describe_songs(state: WorkspaceState, site: SiteView, rows: IntArray) -> list[SongTile]:
    """Return the tile of each row."""
    season = state.view.season
    certainties = compute_certainties(season, rows).T.tolist()
    return [
        SongTile(
            id=song_id,
            time=format_song_time(site, row),
            bird=season.birds.individual.get_value(row),
            theme=season.labels.theme.get_value(row),
            species=season.labels.species.get_value(row),
            colour=state.view.get_colour(season.birds.individual.get_value(row)),
            is_bird=bool(season.labels.is_bird[row]),
            is_corrected=bool(season.is_corrected[row]),
            has_audio=bool(state.has_audio[row]),
            certainties={
                name: score for name, score in zip(CERTAINTY_NAMES, scores, strict=True) if np.isfinite(score)
            },
        )
        for row, song_id, scores in zip(rows.tolist(), season.songs.get_ids(rows), certainties, strict=True)
    ]


def format_song_time(site: SiteView, row: int) -> str:
    """Return the local time, or else the time within the recording or run."""
    songs = site.view.season.songs
    if not site.view.is_dated[row]:
        return f"at {format_offset(songs.start_s[row])}"
    time = datetime.fromtimestamp(songs.time_s[row], site.summary.time_zone)
    return f"{time.day} {time:%b %H:%M:%S}"


def format_offset(offset_s: float) -> str:
    """Return seconds as m:ss, or as h:mm:ss from an hour."""
    minutes, seconds = divmod(int(offset_s), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def _compute_typicality(season: SeasonResults, rows: IntArray, subject: str | None) -> FloatArray:
    """Return values from 0 to 1.5. A song that a user has confirmed has the highest."""
    songs = season.songs
    if subject == "theme":
        return np.where(
            season.labels.is_theme_corrected[rows],
            1.5,
            np.nan_to_num(songs.theme_score[rows].clip(0, 1), nan=1),
        )
    if subject != "bird":
        return np.where(season.is_corrected[rows], 1.5, compute_lowest_certainty(season, rows).clip(0, 1))
    distances_m = np.zeros(len(rows))
    is_located = songs.is_located[rows]
    if is_located.any():
        offsets_m = [column[rows[is_located]] for column in (songs.x_m, songs.y_m)]
        distances_m[is_located] = np.hypot(*(values - np.median(values) for values in offsets_m))
    steps = np.rint(np.nan_to_num(season.birds.probability[rows], nan=1) / PROBABILITY_STEP)
    return np.where(season.birds.is_corrected[rows], 1.5, PROBABILITY_STEP * (steps + 1 / (2 + distances_m)))
