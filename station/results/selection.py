"""The songs that pass a filter, with their sites and the listening effort of the filter's period."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from typing import Self

from station.core.arrays import BoolArray, IntArray
from station.results.bird_groups import BirdRows
from station.results.dataset import EventDataset
from station.results.effort import clip_runs
from station.results.filters import SongFilter
from station.results.labels import Site
from station.results.season import SeasonResults
from station.results.site_summary import SiteSummary, summarize_sites


@dataclass(frozen=True, kw_only=True)
class SongSelection:
    """What a table or a page describes."""

    season: SeasonResults
    sites: Sequence[SiteSummary]
    is_selected: BoolArray

    @classmethod
    def from_dataset(
        cls,
        dataset: EventDataset,
        season: SeasonResults,
        song_filter: SongFilter | None = None,
        time_zone: tzinfo | None = None,
    ) -> Self:
        """Return the songs of the dataset's `only` that pass the filter. See `summarize_sites`."""
        song_filter = song_filter or SongFilter()
        sites = [
            replace(summary, runs=clip_runs(summary.runs, song_filter.start, song_filter.end))
            for summary in summarize_sites(dataset, season, time_zone)
        ]
        return cls(season=season, sites=sites, is_selected=dataset.select_songs(season, song_filter))

    @cached_property
    def sites_by_key(self) -> dict[Site, SiteSummary]:
        """The summaries by site."""
        return {summary.site: summary for summary in self.sites}

    def list_birds(self) -> list[tuple[BirdRows, IntArray]]:
        """Return each bird that has selected songs, with their rows."""
        pairs = ((bird, bird.select_rows(self.is_selected)) for bird in self.season.bird_groups)
        return [(bird, rows) for bird, rows in pairs if len(rows)]
