"""A season by site, with what every page and figure derives from it. Each part is computed once."""

import re
import zlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from station.census.territory import Territory
from station.core.arrays import BoolArray, FloatArray, IntArray
from station.pipeline.sites import DERIVED_SITE_PATTERN
from station.results.bird_groups import BirdRows
from station.results.categorical import Categorical, find_majorities
from station.results.individuals import estimate_bird_territory
from station.results.season import SeasonResults
from station.results.site_summary import SiteSummary
from station.storage.records import StopReason
from station_tools.reporting.local_time import ListeningTime, SiteCalendar

COLOUR_COUNT = 12  # the classes colour-0 to colour-11 of theme.css
MAX_NAME_COUNT = 300  # of each kind, in a menu
BIRD_NUMBER_PATTERN = re.compile(r"bird-([0-9]{1,9})")
VALID_TIMES_S = (0, 2**33)  # 1970 to 2242; a song outside is shown as undated


class SeasonView:
    """An immutable season, and its sites."""

    def __init__(self, season: SeasonResults, summaries: Sequence[SiteSummary]) -> None:
        self.season = season
        self.sites = {
            summary.site: SiteView(self, summary, title)
            for summary, title in zip(summaries, _format_titles(summaries), strict=True)
        }

    @cached_property
    def is_dated(self) -> BoolArray:
        """Which songs have a trusted and plausible time."""
        songs = self.season.songs
        return songs.is_dated & (songs.time_s >= VALID_TIMES_S[0]) & (songs.time_s < VALID_TIMES_S[1])

    @cached_property
    def latest_site(self) -> "SiteView | None":
        """The site that was listened at last, or else that of the last stored song."""
        last_site = self.season.labels.site.get_value(-1) if len(self.season.songs) else None
        return max(
            self.sites.values(),
            key=lambda site: (site.times_s.max(initial=0), site.summary.site == last_site),
            default=None,
        )

    def get_colour(self, bird: str | None) -> str:
        """Return a bird's CSS class. It follows the census's identifier, so a new name does not change it."""
        if bird is None:
            return "colour-none"
        label = self._labels_by_bird.get(bird, bird)
        match = BIRD_NUMBER_PATTERN.fullmatch(label)
        return f"colour-{(int(match[1]) - 1 if match else zlib.crc32(label.encode())) % COLOUR_COUNT}"

    @cached_property
    def _labels_by_bird(self) -> dict[str, str]:
        """Each identifier goes to the bird with most of its songs, so that a split gives a new colour."""
        season = self.season
        names = find_majorities(season.assignment.individual, season.birds.individual)
        return {name: bird.label for bird, name in reversed(names.items())}


class SiteView:
    """One site of a `SeasonView`. Its masks and columns have a row per song of the whole season."""

    def __init__(self, view: SeasonView, summary: SiteSummary, title: str) -> None:
        self.view = view
        self.summary = summary
        self.title = title
        self.label = summary.site.format_label()
        self._territories: dict[str, Territory | None] = {}  # of birds with all of their songs

    def estimate_territory(self, bird: str, rows: IntArray) -> Territory | None:
        """Return the territory of some of a bird's songs. That of all of them is computed only once."""
        if len(rows) < self._song_counts[bird]:
            return estimate_bird_territory(self.view.season, rows)
        if bird not in self._territories:
            self._territories[bird] = estimate_bird_territory(self.view.season, rows)
        return self._territories[bird]

    @cached_property
    def _song_counts(self) -> dict[str, int]:
        return {bird.individual: len(bird.rows) for bird in self.birds}

    @cached_property
    def is_at_site(self) -> BoolArray:
        """Which songs were recorded here."""
        return self.view.season.labels.site.match_values({self.summary.site})

    @cached_property
    def birds(self) -> list[BirdRows]:
        """The birds, the most heard first."""
        birds = (bird for bird in self.view.season.bird_groups if bird.site == self.summary.site)
        return sorted(birds, key=lambda bird: -len(bird.rows))

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """The most heard birds, themes and species, each in alphabetical order."""
        is_listed = self.is_at_site & self.view.season.labels.is_bird
        return {
            kind: sorted(list(column[is_listed].count_values())[:MAX_NAME_COUNT], key=_compute_sort_key)
            for kind, column in get_name_columns(self.view.season).items()
        }

    @cached_property
    def listening(self) -> ListeningTime:
        """The runs with a trusted clock. An unfinished one lasted at least until its last song."""
        songs = self.view.season.songs
        intervals_s = []
        for run in self.summary.runs:
            duration_s = run.seconds
            if run is self.summary.runs[-1] and run.ended_by == StopReason.UNFINISHED:
                rows = songs.source.match_values({run.id})
                duration_s = float((songs.start_s[rows] + songs.duration_s[rows]).max(initial=duration_s))
            start_s = run.time.timestamp()
            if run.clock.trusted and duration_s and VALID_TIMES_S[0] <= start_s < VALID_TIMES_S[1]:
                intervals_s.append((start_s, min(start_s + duration_s, VALID_TIMES_S[1])))
        return ListeningTime(intervals_s)

    @cached_property
    def times_s(self) -> FloatArray:
        """The times of the dated songs, and the limits of the runs."""
        song_times_s = self.view.season.songs.time_s[self.is_at_site & self.view.is_dated]
        return np.concatenate([song_times_s, self.listening.intervals_s.ravel()])

    @cached_property
    def calendar(self) -> SiteCalendar:
        """The days with songs or runs."""
        return SiteCalendar.from_times(self.times_s, self.summary.time_zone, self.summary.array.origin)

    @cached_property
    def song_days(self) -> IntArray:
        """Each song's index in the calendar, or -1 if it is undated or of another site."""
        is_known = self.is_at_site & self.view.is_dated
        day_indices = np.full(len(is_known), -1, np.int32)
        day_indices[is_known] = self.calendar.find_days(self.view.season.songs.time_s[is_known])
        return day_indices

    @cached_property
    def song_hours(self) -> FloatArray:
        """Each song's hours from its day's reference, or NaN."""
        is_known = self.song_days >= 0
        hours = np.full(len(is_known), np.nan, np.float32)
        times_s = self.view.season.songs.time_s[is_known]
        hours[is_known] = self.calendar.compute_hours(times_s, self.song_days[is_known])
        return hours


def get_name_columns(season: SeasonResults) -> dict[str, Categorical[str]]:
    """Return the labels that a user can give a song, by the word that the pages use."""
    return {"bird": season.birds.individual, "theme": season.labels.theme, "species": season.labels.species}


def _compute_sort_key(name: str) -> str:
    """Numbers are padded, so that bird-2 precedes bird-10."""
    return re.sub("[0-9]+", lambda match: match[0].zfill(12), name.casefold())


def _format_titles(summaries: Sequence[SiteSummary]) -> list[str]:
    """A name that is derived from the geometry or the deployment is a hash, so such sites are numbered."""
    titles = []
    unnamed = [summary.site for summary in summaries if _is_unnamed(summary)]
    for summary in summaries:
        site = summary.site
        name = site.name
        if site in unnamed:
            siblings = [other for other in unnamed if other.station == site.station]
            name = f"Array {siblings.index(site) + 1}"
        titles.append(" · ".join(filter(None, (site.station, name))) or "Recording")
    return titles


def _is_unnamed(summary: SiteSummary) -> bool:
    name = summary.site.name or ""
    return bool(DERIVED_SITE_PATTERN.fullmatch(name)) or name in summary.deployments
