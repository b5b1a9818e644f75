"""The tables and map layers of a season with a known truth."""

import json
from datetime import timedelta

import pyproj
import pytest
import shapely

import station
from station.results.filters import SongFilter, check_filter
from support.events import DAWN, ORIGIN, make_bout, make_event, make_run, read_csv, write_store
from support.results import export_dataset, open_dataset
from support.scenes import SQUARE_ARRAY_M
from support.songs import WILLOW_M

DAY_S = 86_400
CORNERS_M = [(4, 2), (5, 2), (5, 3), (4, 3)]
EVIDENCE = {
    "channels": [1, 2, 3, 4],
    "delays_s": [0] * 4,
    "delay_errors_s": [0] * 4,
    "residual_m": 0.02,
    "correlation": 0.6,
    "doubt": 0.01,
}
TO_LOCAL = pyproj.Proj(proj="aeqd", lat_0=ORIGIN["latitude"], lon_0=ORIGIN["longitude"], ellps="WGS84")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A wren sings 12 songs on the first of three days, and a thrush 8 on the first and 8 on the third."""
    events = [
        make_event(
            10 * index, CORNERS_M[index % 4], "aab"[index % 3], "wren", confidence=0.9, evidence=EVIDENCE
        )
        for index in range(12)
    ]
    thrush = {"name": "thrush", "nearest": "thrush", "score": 0.9}
    for start_s in (1, 2 * DAY_S):
        events += [event | {"species": thrush} for event in make_bout(start_s, WILLOW_M, "c", confidence=0.6)]
    events.append(make_event(900, None, None, "owl"))
    runs = [make_run(day * DAY_S, 3600 * (1 + day), run_id=f"day {day}") for day in range(3)]
    return write_store(tmp_path_factory.mktemp("store"), events, runs)


def export_columns(store, directory, table, *columns, **conditions):
    rows = read_csv(export_dataset(store, directory / "a.csv", table, SongFilter(**conditions)))
    return [tuple(row[column] for column in columns) for row in rows]


def export_shapes(store, directory, table):
    """Return each feature's geometry in the array's metres, by an independent projection."""
    features = json.loads(export_dataset(store, directory / "a.geojson", table).read_text())["features"]
    shapes = [shapely.from_geojson(json.dumps(feature)) for feature in features]
    return [shapely.transform(shape, TO_LOCAL, interleaved=False) for shape in shapes]


def test_the_bird_table_has_rates_over_all_hours_listened(store, tmp_path):
    columns = ("individual", "species", "songs", "themes", "hours_listened", "songs_per_hour", "area_m2")
    assert export_columns(store, tmp_path, "birds", *columns) == [
        ("bird-1", "wren", "12", "2", "6.0", "2.0", "1.0"),
        ("bird-2", "thrush", "16", "1", "6.0", "2.667", "0.0"),
    ]


def test_a_birds_songs_raise_the_confidence_in_its_species_less_than_independent_ones_would(store, tmp_path):
    """Twelve scores of 0.9 with a correlation of 0.6 count as 12 / 7.6 songs."""
    wren, _ = export_columns(store, tmp_path, "birds", "species_confidence")
    assert float(wren[0]) == pytest.approx(1 / (1 + 9 ** (-12 / 7.6)), abs=0.001)


def test_the_theme_table_has_each_birds_repertoire(store, tmp_path):
    assert export_columns(store, tmp_path, "themes", "individual", "theme", "songs", "fraction") == [
        ("bird-1", "a", "8", "0.6667"),
        ("bird-1", "b", "4", "0.3333"),
        ("bird-2", "c", "16", "1.0"),
    ]


def test_a_silent_day_has_a_rate_of_zero(store, tmp_path):
    columns = ("date", "time_zone", "hours_listened", "songs_per_hour")
    assert export_columns(store, tmp_path, "rates", *columns, species=["THRUSH"]) == [
        ("2027-01-04", "UTC-04:00", "1.0", "8.0"),
        ("2027-01-05", "UTC-04:00", "2.0", "0.0"),
        ("2027-01-06", "UTC-04:00", "3.0", "2.667"),
    ]


def test_a_period_limits_both_the_songs_and_the_effort(store, tmp_path):
    period = {"start": DAWN + timedelta(days=1, hours=1), "end": DAWN + timedelta(days=2, hours=1)}
    assert export_columns(store, tmp_path, "birds", "individual", "songs", "hours_listened", **period) == [
        ("bird-2", "8", "2.0")
    ]


def test_a_species_without_positions_is_present_and_has_no_count(store, tmp_path):
    assert export_columns(store, tmp_path, "species", "species", "songs", "located", "birds") == [
        ("wren", "12", "12", "1"),
        ("thrush", "16", "16", "1"),
        ("owl", "1", "0", ""),
    ]


@pytest.mark.parametrize(
    ("conditions", "expected_count"),
    [
        ({}, 29),
        ({"max_error_m": 0.4}, 28),
        ({"max_error_m": 0.39}, 0),
        ({"min_confidence": 0.9}, 12),
        ({"species": ["owl", "Wren"]}, 13),
        ({"individuals": ["bird-1"], "themes": ["b"]}, 4),
    ],
)
def test_filters_include_their_limits(store, tmp_path, conditions, expected_count):
    assert len(export_columns(store, tmp_path, "songs", "id", **conditions)) == expected_count


def test_a_misspelt_name_is_not_an_absence(store):
    with pytest.raises(station.InputError, match="no song has the species 'trush'; did you mean 'thrush'"):
        check_filter(open_dataset(store).load_season(), SongFilter(species=["trush"]))


def test_songs_have_their_quality_columns(store, tmp_path):
    columns = ("confidence", "correlation", "doubt", "residual_m", "corrected")
    assert export_columns(store, tmp_path, "songs", *columns)[0] == ("0.9", "0.6", "0.01", "0.02", "False")


def test_a_territory_is_a_counterclockwise_polygon_or_its_centre(store, tmp_path):
    polygon, point = export_shapes(store, tmp_path, "territories")
    assert polygon.exterior.is_ccw
    assert polygon.hausdorff_distance(shapely.Polygon(CORNERS_M)) < 0.01
    assert point.distance(shapely.Point(WILLOW_M)) < 0.01


def test_an_ellipse_has_its_major_axis_clockwise_from_north(store, tmp_path):
    ellipses = export_shapes(store, tmp_path, "ellipses")
    circle = shapely.Point(CORNERS_M[0]).buffer(1)
    expected = shapely.affinity.rotate(shapely.affinity.scale(circle, 0.2, 0.5), -30)
    assert (len(ellipses), ellipses[0].exterior.is_ccw) == (28, True)
    assert ellipses[0].hausdorff_distance(expected) < 0.01


def test_the_microphones_are_where_they_were_surveyed(store, tmp_path):
    points = export_shapes(store, tmp_path, "microphones")
    assert [[round(point.x, 2), round(point.y, 2), 0.3] for point in points] == SQUARE_ARRAY_M
