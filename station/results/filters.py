"""Select songs by their site, bird, theme, species, quality and time."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches

import numpy as np

from station.core.arrays import BoolArray
from station.core.errors import InputError
from station.results.categorical import Categorical
from station.results.season import SeasonResults


@dataclass(frozen=True, kw_only=True)
class SongFilter:
    """Conditions that a song must all meet. A song that lacks a value fails the condition on it."""

    species: Collection[str] = ()  # in any letter case
    individuals: Collection[str] = ()
    themes: Collection[str] = ()
    max_error_m: float | None = None
    min_confidence: float | None = None
    start: datetime | None = None
    end: datetime | None = None  # exclusive


def select_songs(season: SeasonResults, song_filter: SongFilter) -> BoolArray:
    """Return which songs are a bird's and pass the filter."""
    songs = season.songs
    is_selected = season.labels.is_bird.copy()
    if song_filter.species:
        is_selected &= _match_names(season.labels.species, song_filter.species)
    if song_filter.individuals:
        is_selected &= _match_names(season.birds.individual, song_filter.individuals)
    if song_filter.themes:
        is_selected &= _match_names(season.labels.theme, song_filter.themes)
    if song_filter.max_error_m is not None:
        is_selected &= songs.error_m <= np.float32(song_filter.max_error_m)
    if song_filter.min_confidence is not None:
        is_selected &= songs.confidence >= np.float32(song_filter.min_confidence)
    if song_filter.start:
        is_selected &= songs.is_dated & (songs.time_s >= song_filter.start.timestamp())
    if song_filter.end:
        is_selected &= songs.is_dated & (songs.time_s < song_filter.end.timestamp())
    return is_selected


def select_site_rows(season: SeasonResults, only: str | None) -> BoolArray:
    """Return which songs are of the station, site or deployment `only`, or all for None."""
    if not only:
        return np.ones(len(season.songs), bool)
    sites = season.labels.site
    stored_sites = season.songs.site
    is_site = sites.match_values({site for site in sites.values if only in (*site, site.format_label())})
    return is_site | stored_sites.match_values(
        {site for site in stored_sites.values if site.deployment == only}
    )


def check_filter(season: SeasonResults, song_filter: SongFilter) -> None:
    """Raise InputError for a name that no song has, since a misspelling would look like an absence."""
    columns = (
        ("species", season.labels.species, song_filter.species),
        ("bird", season.birds.individual, song_filter.individuals),
        ("theme", season.labels.theme, song_filter.themes),
    )
    for kind, column, names in columns:
        for name in names:
            if not _match_names(column, [name]).any():
                suggestions = get_close_matches(name, column.count_values())
                remedy = f"did you mean {suggestions[0]!r}?" if suggestions else "see station census"
                raise InputError(f"no song has the {kind} {name!r}; {remedy}")


def _match_names(column: Categorical[str], names: Collection[str]) -> BoolArray:
    """Letter case matters only for a name that exists as it is written."""
    folded_names = {" ".join(name.split()).casefold() for name in names if name not in column.values}
    return column.match_values(
        {*names, *(value for value in column.values if value.casefold() in folded_names)}
    )
