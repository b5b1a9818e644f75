"""Surveys from GPS and UTM points, alone and with taped distances."""

from dataclasses import replace

import numpy as np
import pytest
from pyproj import Transformer

from station.config.schema import Origin
from station.core.errors import InputError
from station.localization.geodesy import convert_to_wgs84
from station_tools.array_design import point_survey
from station_tools.array_design.point_sheet import SurveyedPoint, parse_angle
from station_tools.array_design.survey_sheet import solve_survey_sheets
from support.surveys import PENTAGON_ARRAY_M, measure_bearing, measure_distances

ORIGIN = Origin(latitude=-34.8412, longitude=-59.9, bearing_deg=0)  # grid north is 1.7 degrees off here
OPTIONS = {"heights_m": PENTAGON_ARRAY_M[:, 2], "bearing": None, "clockwise_order": (), "tape_error_m": 0.02}


@pytest.fixture(autouse=True)
def reduce_restarts(monkeypatch):
    monkeypatch.setattr(point_survey, "RESTART_COUNT", 2)


def measure_points(positions_m, error_m):
    coordinates = (convert_to_wgs84(x, y, ORIGIN) for x, y, *_ in positions_m)
    return [
        SurveyedPoint(microphone=number, latitude=latitude, longitude=longitude, error_m=error_m)
        for number, (latitude, longitude) in enumerate(coordinates, 1)
    ]


def solve_points(points, measurements=(), **options):
    return point_survey.solve_point_survey(points, measurements, **OPTIONS | options)


def solve_sheet(path, text, point_error_m=0.02, utm_zone=None):
    path.write_text(text)
    return solve_survey_sheets([path], point_error_m=point_error_m, utm_zone=utm_zone, **OPTIONS)


@pytest.mark.parametrize(
    "text",
    [
        "-34.84125",
        "\N{MINUS SIGN}34,84125°",
        "34.84125 s",
        "34°50'28.5\"S",
        "S 34º 50′ 28,5″",
        "34° 50' 28.5'' S",
        "-34 50 28.5",
        "34:50:28.5S",
        "S34 50.475",
        "34d50m28.5sS",
        "34\udcb050.475'S",
    ],
)
def test_each_spelling_of_an_angle_gives_the_same_value(text):
    assert parse_angle(text, "latitude")[0] == pytest.approx(-34.84125, abs=1e-9)


@pytest.mark.parametrize(
    "text", ["", "58.1 W", "-34.8 N", "34 61 0 S", "34.5 20 S", "3450.475", "95", "N34S"]
)
def test_an_invalid_latitude_is_rejected(text):
    with pytest.raises(ValueError, match=r"write|give"):
        parse_angle(text, "latitude")


@pytest.mark.parametrize("zone", ["21H", "21 south", "21S", None])
def test_points_give_true_east_and_north_around_the_stated_origin(tmp_path, zone):
    points = measure_points(PENTAGON_ARRAY_M, 0)
    coordinates = [(point.latitude, point.longitude) for point in points]
    if zone:
        coordinates = [Transformer.from_crs(4326, 32721).transform(*pair) for pair in coordinates]
    heading = "Mic;Easting;Northing\n" if zone else "Mic;Lat;Lon\n"
    rows = "".join(f"M{number};{first};{second}\n" for number, (first, second) in enumerate(coordinates, 1))
    array = solve_sheet(tmp_path / "points.csv", heading + rows, utm_zone=zone).format_settings()["array"]
    np.testing.assert_allclose(array["microphones"], PENTAGON_ARRAY_M, atol=0.002)
    assert array["origin"] == pytest.approx(
        {"latitude": -34.8412, "longitude": -59.9, "bearing_deg": 0}, abs=2e-8
    )
    assert array["survey_error_m"] == pytest.approx(0.02, rel=0.1)


def test_rounded_coordinates_have_the_error_of_their_last_digit(tmp_path):
    points = measure_points(PENTAGON_ARRAY_M, 0)
    rows = "".join(f"{point.microphone},{point.latitude:.4f},{point.longitude:.4f}\n" for point in points)
    result = solve_sheet(tmp_path / "points.csv", f"microphone,latitude,longitude\n{rows}")
    assert result.errors_m.max() == pytest.approx(11.1 / 12**0.5, rel=0.2)


@pytest.mark.parametrize("zone", ["21", "18S", "61H"])
def test_a_zone_without_a_clear_hemisphere_is_rejected(tmp_path, zone):
    with pytest.raises(InputError, match="'21 south'"):
        solve_sheet(tmp_path / "points.csv", "mic,easting,northing\n1,323000,4307000\n", utm_zone=zone)


def test_the_stated_errors_match_those_of_noisy_surveys():
    rng = np.random.default_rng(1)
    truth_m = PENTAGON_ARRAY_M[:, 0] + 1j * PENTAGON_ARRAY_M[:, 1]
    ratios = []
    for _ in range(20):
        shared_offset_m = rng.normal(0, 0.9, 3)
        points = measure_points(PENTAGON_ARRAY_M + shared_offset_m + rng.normal(0, 1.2, (5, 3)), 1.5)
        measurements = [
            replace(measurement, distance_m=measurement.distance_m + rng.normal(0, 0.02))
            for measurement in measure_distances(PENTAGON_ARRAY_M)
        ]
        result = solve_points(points, measurements)
        positions_m = result.microphones_m[:, 0] + 1j * result.microphones_m[:, 1]
        rotation_rad = np.angle(np.vdot(truth_m, positions_m))
        shape_error_m = np.sqrt(np.mean(abs(positions_m - truth_m * np.exp(1j * rotation_rad)) ** 2) / 2)
        reference = result.georeference
        north_error_m = (reference.latitude - ORIGIN.latitude) * 111_000
        ratios.append(
            [
                shape_error_m / result.errors_m.max(),
                north_error_m / reference.error_m,
                np.degrees(rotation_rad) / reference.bearing_error_deg,
            ]
        )
    rms_ratios = np.sqrt(np.mean(np.square(ratios), axis=0))
    assert all((rms_ratios > 0.5) & (rms_ratios < 1.25))


def test_one_point_gives_the_origin_of_an_oriented_tape_survey():
    points = measure_points(PENTAGON_ARRAY_M, 3)[:1]
    measurements = measure_distances(PENTAGON_ARRAY_M)
    bearing = measure_bearing(PENTAGON_ARRAY_M)
    with pytest.raises(ValueError, match="does not determine"):
        solve_points(points, measurements)
    with pytest.raises(ValueError, match="two layouts"):
        solve_points(points, measurements, bearing=bearing)
    result = solve_points(points, measurements, bearing=bearing, clockwise_order=[1, 2, 3, 4])
    np.testing.assert_allclose(result.microphones_m, PENTAGON_ARRAY_M, atol=0.002)
    assert result.georeference.longitude == pytest.approx(ORIGIN.longitude, abs=2e-8)
    assert (result.errors_m.max() < 0.03, round(result.georeference.error_m)) == (True, 3)


def test_a_wrong_point_or_order_is_named():
    measurements = measure_distances(PENTAGON_ARRAY_M)
    displaced_m = PENTAGON_ARRAY_M.copy()
    displaced_m[2, 0] += 10
    with pytest.raises(ValueError, match="check the point of microphone 3, or"):
        solve_points(measure_points(displaced_m, 1), measurements)
    with pytest.raises(ValueError, match="anticlockwise"):
        solve_points(measure_points(PENTAGON_ARRAY_M, 1), measurements, clockwise_order=[4, 3, 2, 1])
