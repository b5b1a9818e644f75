"""A site's calendar days with their sunrises, and its listening time within any interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Self

import numpy as np

from station.config.schema import Origin
from station.core.arrays import FloatArray, IntArray
from station.core.constants import SECONDS_PER_DAY
from station.daemon.schedule import compute_sun_event
from station.results.effort import HOUR_S

EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
MAX_FILLED_DAY_COUNT = 4000  # of a span whose days are all listed; a longer one lists only those with data


@dataclass(frozen=True, kw_only=True)
class SiteCalendar:
    """Days in the site's time zone, in ascending order. Times are Unix times."""

    ordinals: IntArray
    start_s: FloatArray
    end_s: FloatArray
    reference_s: FloatArray  # from which the time of day counts
    has_sunrise: bool  # the reference is sunrise; otherwise it is midnight

    @classmethod
    def from_times(cls, times_s: FloatArray, time_zone: tzinfo, origin: Origin | None) -> Self:
        """Return the days of `times_s`. Sunrise is used only if the sun rises on all of them."""
        utc_days = (times_s // SECONDS_PER_DAY).astype(int)
        if len(utc_days) and np.ptp(utc_days) < MAX_FILLED_DAY_COUNT:
            utc_days = np.arange(utc_days.min(), utc_days.max() + 1)
        ordinals = np.unique(np.unique(utc_days)[:, None] + [-1, 0, 1]) + EPOCH_ORDINAL
        days = [date.fromordinal(ordinal) for ordinal in ordinals.tolist()]
        start_s = np.array([get_midnight(day, time_zone).timestamp() for day in days])
        end_s = np.array([get_midnight(day + timedelta(1), time_zone).timestamp() for day in days])
        sunrise_s = np.array([_find_sunrise_s(origin, day, time_zone) for day in days])
        has_sunrise = bool(origin and np.isfinite(sunrise_s).all())
        return cls(
            ordinals=ordinals,
            start_s=start_s,
            end_s=end_s,
            reference_s=sunrise_s if has_sunrise else start_s,
            has_sunrise=has_sunrise,
        )

    def find_days(self, times_s: FloatArray) -> IntArray:
        """Return the index of each time's day."""
        return np.searchsorted(self.start_s, times_s, "right") - 1

    def compute_hours(self, times_s: FloatArray, day_indices: IntArray) -> FloatArray:
        """Return the hours from each day's reference."""
        return np.asarray((times_s - self.reference_s[day_indices]) / HOUR_S)

    def convert_hours(self, hours: FloatArray) -> FloatArray:
        """Return the times of `hours` on each day, limited to that day, with shape (days, hours)."""
        times_s = self.reference_s[:, None] + HOUR_S * hours
        return np.clip(times_s, self.start_s[:, None], self.end_s[:, None])


class ListeningTime:
    """The seconds listened before any time. Simultaneous runs add up, as they do in the exports."""

    def __init__(self, intervals_s: Sequence[tuple[float, float]]) -> None:
        self.intervals_s = np.array(sorted(intervals_s)).reshape(-1, 2)
        order = np.argsort(self.intervals_s.ravel(), kind="stable")
        self._times_s = self.intervals_s.ravel()[order]
        active_counts = np.cumsum(np.where(order % 2, -1, 1))[:-1]
        self._totals_s = np.concatenate([[0], np.cumsum(active_counts * np.diff(self._times_s))])

    def __bool__(self) -> bool:
        return bool(len(self.intervals_s))

    def compute_hours(self, edges_s: FloatArray) -> FloatArray:
        """Return the hours listened between consecutive times along the last axis."""
        totals_s = np.interp(edges_s, self._times_s, self._totals_s) if self else np.zeros_like(edges_s)
        return np.asarray(np.diff(totals_s) / HOUR_S)


def get_midnight(day: date, time_zone: tzinfo) -> datetime:
    """Return the start of a day."""
    return datetime.combine(day, time(), time_zone)


def _find_sunrise_s(origin: Origin | None, day: date, time_zone: tzinfo) -> float:
    """Return the sunrise nearest to the day's noon, or NaN. The zone need not match the longitude."""
    if not (origin and compute_sun_event(origin, day, "sunrise")):
        return np.nan
    noon_s = get_midnight(day, time_zone).timestamp() + SECONDS_PER_DAY / 2
    sunrises = (compute_sun_event(origin, day + timedelta(offset), "sunrise") for offset in (-1, 0, 1))
    return min((sunrise.timestamp() for sunrise in sunrises if sunrise), key=lambda s: abs(s - noon_s))
