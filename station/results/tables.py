"""The tables of a paper: birds, their themes, song rates, species and sites."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np

from station.census.territory import Territory
from station.core.arrays import IntArray
from station.core.timestamps import format_utc_timestamp
from station.localization.geodesy import convert_to_wgs84
from station.results.bird_groups import BirdRows
from station.results.effort import HOUR_S, compute_daily_effort, compute_hourly_effort
from station.results.individuals import (
    estimate_bird_territory,
    estimate_species_confidence,
    list_species,
)
from station.results.season import SeasonResults
from station.results.selection import SongSelection
from station.results.song_rows import Row
from station.storage.records import Run

BIRD_KEY_COLUMNS = ("station", "site", "individual", "species")
BIRD_COLUMNS = (
    *BIRD_KEY_COLUMNS,
    *("songs", "located", "themes", "first", "last", "hours_listened", "songs_per_hour"),
    *("x", "y", "latitude", "longitude", "area_m2", "cut_by_range", "mean_probability", "corrected"),
    "species_confidence",
)
THEME_COLUMNS = (*BIRD_KEY_COLUMNS, "theme", "theme_id", "songs", "fraction", "first", "last")
RATE_COLUMNS = (*BIRD_KEY_COLUMNS, "date", "time_zone", "hours_listened", "songs", "songs_per_hour")
SPECIES_COLUMNS = (
    *("station", "site", "species", "songs", "located", "hours_listened", "songs_per_hour"),
    *("birds", "least", "most"),
)
SITE_COLUMNS = ("station", "site", "songs", "first", "last", "hours_listened", "microphones", "deployments")
SIGNIFICANT_DIGITS = 4
QUARTER_HOUR_S = 900


def generate_bird_rows(selection: SongSelection) -> Iterator[Row]:
    """Yield a row per bird and site."""
    for bird, rows in selection.list_birds():
        yield create_bird_row(selection, bird, rows, estimate_bird_territory(selection.season, rows))


def create_bird_row(
    selection: SongSelection, bird: BirdRows, rows: IntArray, territory: Territory | None
) -> Row:
    """Return the row of a bird whose selected songs are `rows`, with their `territory`."""
    season = selection.season
    summary = selection.sites_by_key[bird.site]
    origin = summary.array.origin
    probabilities = season.birds.probability[rows]
    probabilities = probabilities[np.isfinite(probabilities)]
    cells = (
        *_get_bird_key(bird),
        len(rows),
        int(season.songs.is_located[rows].sum()),
        len(season.labels.theme[rows].count_values()),
        *_format_time_range(season, rows),
        *_compute_rate(len(rows), summary.listened_h),
        *(territory.centre if territory else (None, None)),
        *(convert_to_wgs84(*territory.centre, origin) if territory and origin else (None, None)),
        territory and territory.area_m2,
        territory and territory.cut_by_range,
        round(float(probabilities.mean()), 3) if len(probabilities) else None,
        bool(season.birds.is_corrected[rows].any()),
        estimate_species_confidence(season, bird),
    )
    return dict(zip(BIRD_COLUMNS, cells, strict=True))


def generate_theme_rows(selection: SongSelection) -> Iterator[Row]:
    """Yield a row per bird and theme. `fraction` is of the bird's songs that have a theme."""
    labels = selection.season.labels
    for bird, rows in selection.list_birds():
        indices_by_theme = labels.theme[rows].group_rows()
        named_count = sum(map(len, indices_by_theme.values()))
        for theme, indices in sorted(indices_by_theme.items(), key=lambda item: -len(item[1])):
            cells = (
                *_get_bird_key(bird),
                theme,
                labels.theme_ids.get(theme),
                len(indices),
                _round_number(len(indices) / named_count),
                *_format_time_range(selection.season, rows[indices]),
            )
            yield dict(zip(THEME_COLUMNS, cells, strict=True))


def generate_rate_rows(selection: SongSelection) -> Iterator[Row]:
    """Yield a row per bird and day listened, so that silent days are zeros. Undated audio has no date."""
    songs = selection.season.songs
    efforts = {
        summary.site: compute_daily_effort(summary.runs, summary.time_zone) for summary in selection.sites
    }
    for bird, rows in selection.list_birds():
        time_zone = selection.sites_by_key[bird.site].time_zone
        # Every zone's days begin on a quarter of an hour.
        quarters, counts = np.unique(
            songs.time_s[rows[songs.is_dated[rows]]] // QUARTER_HOUR_S, return_counts=True
        )
        song_counts: Counter[Any] = Counter({None: len(rows) - int(counts.sum())})
        for quarter, count in zip(quarters.tolist(), counts.tolist(), strict=True):
            song_counts[datetime.fromtimestamp(QUARTER_HOUR_S * quarter, time_zone).date()] += count
        listened_s = efforts[bird.site]
        for day in sorted({*listened_s, *+song_counts}, key=lambda day: (day is None, day)):
            listened_h, rate = _compute_rate(song_counts[day], listened_s.get(day, 0) / HOUR_S)
            day_cells = (day.isoformat(), str(time_zone)) if day else (None, None)
            cells = (*_get_bird_key(bird), *day_cells, listened_h, song_counts[day], rate)
            yield dict(zip(RATE_COLUMNS, cells, strict=True))


def generate_species_rows(selection: SongSelection) -> Iterator[Row]:
    """Yield a row per site and species. One without a count of birds is only known to be present."""
    for record in list_species(selection.season, selection.is_selected):
        count = record.count
        cells = (
            *record.site,
            record.species,
            record.song_count,
            record.located_count,
            *_compute_rate(record.song_count, selection.sites_by_key[record.site].listened_h),
            *((count.birds, count.least, count.most) if count else (None, None, None)),
        )
        yield dict(zip(SPECIES_COLUMNS, cells, strict=True))


def generate_site_rows(selection: SongSelection) -> Iterator[Row]:
    """Yield a row per site."""
    for summary in selection.sites:
        rows = np.flatnonzero(
            selection.season.labels.site.match_values({summary.site}) & selection.is_selected
        )
        cells = (
            *summary.site,
            len(rows),
            *_format_time_range(selection.season, rows),
            _compute_rate(0, summary.listened_h)[0],
            len(summary.array.microphones) or None,
            " ".join(summary.deployments) or None,
        )
        yield dict(zip(SITE_COLUMNS, cells, strict=True))


def generate_hour_rows(selection: SongSelection) -> Iterator[Row]:
    """Yield a row per station and hour."""
    songs = selection.season.songs
    runs_by_station: dict[str, list[Run]] = {}
    for summary in selection.sites:
        runs_by_station.setdefault(summary.site.station, []).extend(summary.runs)
    stations = songs.site.map_values(lambda site: site.station)
    for station_id, runs in runs_by_station.items():
        rows = np.flatnonzero(stations.match_values({station_id}) & selection.is_selected)
        times_s = np.where(songs.is_dated[rows], songs.time_s[rows], np.nan)
        yield from compute_hourly_effort(sorted(runs, key=lambda run: run.time), times_s)


def _get_bird_key(bird: BirdRows) -> tuple[str | None, ...]:
    return bird.site.station, bird.site.name, bird.individual, bird.species


def _format_time_range(season: SeasonResults, rows: IntArray) -> list[str | None]:
    times_s = season.songs.time_s[rows[season.songs.is_dated[rows]]]
    if not len(times_s):
        return [None, None]
    return [
        format_utc_timestamp(datetime.fromtimestamp(float(time_s), UTC))
        for time_s in (times_s.min(), times_s.max())
    ]


def _compute_rate(song_count: int, listened_h: float | None) -> tuple[float | None, float | None]:
    if not listened_h:
        return None, None
    return round(listened_h, 4), _round_number(song_count / listened_h)


def _round_number(value: float) -> float:
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}")
