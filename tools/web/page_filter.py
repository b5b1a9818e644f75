"""The query parameters that select songs. They are in the URL, so that every view can be bookmarked."""

from collections.abc import Mapping
from datetime import date, timedelta
from http import HTTPStatus
from typing import Annotated, Self

import msgspec
from flask import abort

from station.results.filters import SongFilter, select_songs
from station_tools.reporting.local_time import get_midnight
from station_tools.reporting.season_view import VALID_TIMES_S, SeasonView, SiteView
from station_tools.reporting.site_selection import ALL_HOURS, ALL_TIMES_S, SiteSelection

Hours = Annotated[float, msgspec.Meta(ge=ALL_HOURS[0], le=ALL_HOURS[1])]
UnixTime = Annotated[float, msgspec.Meta(ge=VALID_TIMES_S[0], le=VALID_TIMES_S[1])]

PARAMETER_NAMES = ("site", "from", "to", "hours", "period", "species", "bird", "theme", "confidence")
PAIR_NAMES = ("hours", "period")
LAST_DATE = date(9000, 1, 1)  # the next midnight must exist


class PageFilter(msgspec.Struct, frozen=True, kw_only=True, rename={"first_date": "from", "last_date": "to"}):
    """Conditions that a song must all meet. Dates are in the site's time zone, and inclusive."""

    site: str | None = None
    first_date: date | None = None
    last_date: date | None = None
    hours: tuple[Hours, Hours] | None = None  # from sunrise, or else from midnight
    period: tuple[UnixTime, UnixTime] | None = None
    species: str | None = None
    bird: str | None = None
    theme: str | None = None
    confidence: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None

    @classmethod
    def from_query(cls, query: Mapping[str, str]) -> Self:
        """Parse the parameters. An empty one is absent, and an invalid one aborts the request."""
        fields = {
            name: query[name].split(",") if name in PAIR_NAMES else query[name]
            for name in PARAMETER_NAMES
            if query.get(name)
        }
        try:
            return msgspec.convert(fields, cls, strict=False)
        except msgspec.ValidationError as error:
            abort(HTTPStatus.BAD_REQUEST, f"The address has an invalid filter: {error}.")

    def find_site(self, view: SeasonView) -> SiteView | None:
        """Return the named site, or else the latest. None means that the store is empty."""
        if not self.site:
            return view.latest_site
        site = next((site for site in view.sites.values() if site.label == self.site), None)
        return site or abort(HTTPStatus.NOT_FOUND, f"There is no site “{self.site}”.")

    def select_songs(self, site: SiteView, *, selects_rejected: bool = False) -> SiteSelection:
        """Return the site's songs that pass. `selects_rejected` gives those marked as not a bird instead."""
        season = site.view.season
        song_filter = SongFilter(
            species=[self.species] if self.species else (),
            individuals=[self.bird] if self.bird else (),
            themes=[self.theme] if self.theme else (),
            min_confidence=self.confidence,
        )
        is_selected = ~season.labels.is_bird if selects_rejected else select_songs(season, song_filter)
        is_selected &= site.is_at_site
        start_s, end_s = self._get_period_s(site)
        if (start_s, end_s) != ALL_TIMES_S:
            is_selected &= (
                site.view.is_dated & (season.songs.time_s >= start_s) & (season.songs.time_s < end_s)
            )
        hours = (self.hours[0], max(self.hours)) if self.hours else ALL_HOURS
        if self.hours:
            is_selected &= (site.song_hours >= hours[0]) & (site.song_hours < hours[1])
        return SiteSelection(site=site, is_selected=is_selected, period_s=(start_s, end_s), hours=hours)

    def _get_period_s(self, site: SiteView) -> tuple[float, float]:
        start_s, end_s = self.period or ALL_TIMES_S
        time_zone = site.summary.time_zone
        if self.first_date:
            start_s = max(start_s, get_midnight(self.first_date, time_zone).timestamp())
        if self.last_date:
            end_s = min(
                end_s, get_midnight(min(self.last_date, LAST_DATE) + timedelta(1), time_zone).timestamp()
            )
        return start_s, max(start_s, end_s)
