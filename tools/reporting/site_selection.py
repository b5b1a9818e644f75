"""The selected songs of one site, with the period that they were selected from."""

import math
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from station.census.territory import Territory
from station.core.arrays import BoolArray, FloatArray, IntArray
from station.results.season import SeasonResults
from station_tools.reporting.season_view import SiteView

ALL_TIMES_S = (-math.inf, math.inf)
ALL_HOURS = (-25.0, 25.0)  # a day has up to 25 hours


@dataclass(frozen=True, kw_only=True)
class SelectedBird:
    """A bird with its selected songs."""

    name: str
    species: str | None
    colour: str
    rows: IntArray
    site: SiteView

    @cached_property
    def territory(self) -> Territory | None:
        """The territory of those songs."""
        return self.site.estimate_territory(self.name, self.rows)

    @cached_property
    def songs_by_theme(self) -> dict[str, int]:
        """The song counts, the most frequent theme first."""
        return self.site.view.season.labels.theme[self.rows].count_values()


@dataclass(frozen=True, kw_only=True)
class SpeciesRow:
    """A species, with its selected songs. A song counts for its bird's species, or else for its own."""

    name: str | None
    song_count: int
    located_count: int


@dataclass(frozen=True, kw_only=True)
class SiteSelection:
    """What a figure shows."""

    site: SiteView
    is_selected: BoolArray
    period_s: tuple[float, float] = ALL_TIMES_S  # Unix times
    hours: tuple[float, float] = ALL_HOURS  # from each day's reference

    @property
    def season(self) -> SeasonResults:
        """The season of the rows."""
        return self.site.view.season

    @cached_property
    def rows(self) -> IntArray:
        """The selected rows."""
        return np.flatnonzero(self.is_selected)

    @cached_property
    def dated_rows(self) -> IntArray:
        """The selected rows that have a time."""
        return np.flatnonzero(self.is_selected & self.site.view.is_dated)

    @cached_property
    def located_count(self) -> int:
        """The number of selected songs with a position."""
        return int(np.count_nonzero(self.is_selected & self.season.songs.is_located))

    @cached_property
    def birds(self) -> list[SelectedBird]:
        """The birds with selected songs, the most heard first."""
        birds = (
            SelectedBird(
                name=bird.individual,
                species=bird.species,
                colour=self.site.view.get_colour(bird.individual),
                rows=bird.select_rows(self.is_selected),
                site=self.site,
            )
            for bird in self.site.birds
        )
        return sorted((bird for bird in birds if len(bird.rows)), key=lambda bird: -len(bird.rows))

    @cached_property
    def species(self) -> list[SpeciesRow]:
        """The species, the most heard first."""
        species = self.season.population_species
        located_counts = species[self.is_selected & self.season.songs.is_located].count_values()
        rows = [
            SpeciesRow(name=name, song_count=song_count, located_count=located_counts.get(name, 0))
            for name, song_count in species[self.is_selected].count_values().items()
        ]
        unnamed = SpeciesRow(
            name=None,
            song_count=len(self.rows) - sum(row.song_count for row in rows),
            located_count=self.located_count - sum(located_counts.values()),
        )
        return [*rows, unnamed] if unnamed.song_count else rows

    @cached_property
    def time_range(self) -> tuple[datetime, datetime] | None:
        """The local times of the first and the last song."""
        times_s = self.season.songs.time_s[self.dated_rows]
        if not len(times_s):
            return None
        time_zone = self.site.summary.time_zone
        first, last = (
            datetime.fromtimestamp(float(time_s), time_zone) for time_s in (times_s.min(), times_s.max())
        )
        return first, last

    @cached_property
    def listened_h(self) -> float | None:
        """The hours listened in the period, or None if they are not known."""
        summary = self.site.summary
        if not summary.runs or (self.period_s, self.hours) == (ALL_TIMES_S, ALL_HOURS):
            return summary.listened_h
        return float(self.compute_effort_h(np.array(self.hours)).sum())

    def compute_effort_h(self, edges_h: FloatArray) -> FloatArray:
        """Return the hours listened between `edges_h` on each day of the calendar, within the period."""
        edges_s = self.site.calendar.convert_hours(edges_h.clip(*self.hours))
        return self.site.listening.compute_hours(edges_s.clip(*self.period_s))
