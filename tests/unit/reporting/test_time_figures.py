"""Songs and listening time by date and by time from sunrise."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from astral import Observer, sun

from station.config.schema import Config, Origin
from station.results.dataset import EventDataset
from station.results.site_summary import summarize_sites
from station_tools.reporting.local_time import ListeningTime, SiteCalendar
from station_tools.reporting.season_view import SeasonView
from station_tools.reporting.site_selection import SiteSelection
from station_tools.reporting.time_figures import create_season_grid, create_song_lanes
from support.events import DAWN, ORIGIN, make_bout, make_event, make_run, write_store


def select_all_songs(directory, events, runs):
    dataset = EventDataset(write_store(directory, events, runs), Config())
    season = dataset.load_season()
    site = SeasonView(season, summarize_sites(dataset, season)).latest_site
    return SiteSelection(site=site, is_selected=site.is_at_site)


def test_listening_time_equals_the_summed_overlaps():
    rng = np.random.default_rng(1)
    intervals_s = np.sort(rng.uniform(0, 1000, (30, 2))) + 1.8e9
    edges_s = np.sort(rng.uniform(-100, 1100, 12)) + 1.8e9
    overlaps_s = np.diff(edges_s[:, None].clip(*intervals_s.T), axis=0).sum(axis=1)
    hours = ListeningTime(list(map(tuple, intervals_s))).compute_hours(edges_s)
    np.testing.assert_allclose(3600 * hours, overlaps_s, atol=1e-4)


@pytest.mark.parametrize("time_zone", [UTC, ZoneInfo("Australia/Sydney")], ids=str)
def test_hours_count_from_sunrise_in_any_zone_and_across_daylight_saving(time_zone):
    origin = Origin(latitude=-33.9, longitude=151.2, bearing_deg=0)
    days = [date(2027, 4, day) for day in (3, 4, 5)]
    sunrises = [sun.sunrise(Observer(-33.9, 151.2), day, ZoneInfo("Australia/Sydney")) for day in days]
    times_s = np.array([sunrise.timestamp() + 3600 for sunrise in sunrises])
    calendar = SiteCalendar.from_times(times_s, time_zone, origin)
    np.testing.assert_allclose(calendar.compute_hours(times_s, calendar.find_days(times_s)), 1, atol=0.01)


def test_polar_day_counts_from_midnight():
    times_s = np.array([datetime(2027, 6, 21, 3, tzinfo=UTC).timestamp()])
    calendar = SiteCalendar.from_times(times_s, UTC, Origin(latitude=78, longitude=15, bearing_deg=0))
    assert not calendar.has_sunrise
    assert calendar.compute_hours(times_s, calendar.find_days(times_s)) == [3]


def test_grid_tells_a_silent_day_from_one_without_listening(tmp_path):
    sunrise = sun.sunrise(Observer(ORIGIN["latitude"], ORIGIN["longitude"]), DAWN.date())
    start_s = (sunrise - DAWN) / timedelta(seconds=1)
    runs = [make_run(start_s + day * 86_400, 3600, run_id=f"run{day}") for day in (0, 2)]
    selection = select_all_songs(tmp_path, make_bout(start_s + 1900, None, "4a", count=5), runs)
    grid = create_season_grid(selection)
    assert (grid["firstDate"], create_song_lanes(selection)) == ("2027-01-04", None)
    assert np.sum(grid["counts"], axis=1).tolist() == [5, 0, 0]
    assert grid["firstHour"] + grid["binHours"] * np.argmax(grid["counts"][0]) == 0.5
    np.testing.assert_allclose(np.sum(grid["effortHours"], axis=1), [1, 0, 1], atol=1e-5)


def test_wrong_clocks_neither_fail_nor_enlarge_the_grid(tmp_path):
    times = ["0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "2027-01-04T09:00:00Z", "9999-12-31T23:00:00Z"]
    grid = create_season_grid(
        select_all_songs(tmp_path, [make_event(0, None, time=time) for time in times], [])
    )
    assert len(grid["counts"]) <= 200
    assert np.sum(grid["counts"]) == 2
