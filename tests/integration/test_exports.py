"""The CSV, GeoJSON and Raven exports, read back with independent parsers."""

import json

import crowsetta
import pytest
import shapely
from pyarrow import parquet

import station
from station.results.filters import SongFilter
from station_tools.aggregation import parquet as parquet_export
from support.events import MARKUP, make_bout, make_event, make_run, read_csv, write_events, write_store
from support.results import export_dataset
from support.storage import execute_sql

RECORDER_FAILURE = "The recorder 'H6' stopped"


@pytest.fixture
def store(tmp_path):
    runs = [
        make_run(0, 5400, RECORDER_FAILURE),
        make_run(3 * 3600 + 900, 2700, run_id="later"),
        make_run(-1e8, 1800, run_id="untrusted", trusted=False),
    ]
    return write_store(tmp_path / "store", [*make_bout(0, (4, 2), MARKUP), make_event(4000, None)], runs)


def test_csv_escapes_formulas_and_has_a_byte_order_mark(store, tmp_path):
    path = export_dataset(store, tmp_path / "a.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbfid,")
    located, *_, unlocated = read_csv(path)
    assert (located["theme"], located["x"], located["individual"]) == (f"'{MARKUP}", "4", "bird-1")
    assert (located["time"], located["azimuth_deg"]) == ("2027-01-04T09:00:00.000Z", "30")
    assert (unlocated["x"], unlocated["theme"]) == ("", "")


def test_geojson_has_longitude_first_and_no_geometry_for_an_unlocated_song(store, tmp_path):
    features = json.loads(export_dataset(store, tmp_path / "a.geojson").read_text())["features"]
    point = shapely.from_geojson(json.dumps(features[0]))
    assert (point.x, point.y) == (-58.14, -34.84)
    assert [feature["geometry"] is None for feature in features] == [False] * 8 + [True]


# crowsetta's Raven reader calls DataFrame.rename(inplace=True), which pandas 3.1 deprecates.
@pytest.mark.filterwarnings(
    "ignore:The inplace keyword in DataFrame.rename is deprecated"
    ":pandas.errors.Pandas4Warning:crowsetta.formats.bbox.raven"
)
def test_crowsetta_reads_a_raven_table_with_any_theme_names(tmp_path):
    themes = ["4a", None, "NA", '"open', "ñandubay"]
    events_path = write_events(tmp_path / "a.jsonl", make_bout(5, (4, 2), *themes, count=5))
    boxes = crowsetta.formats.bbox.Raven.from_file(export_dataset(events_path, tmp_path / "a.txt")).to_bbox()
    assert [box.label for box in boxes] == ["4a", "unnamed", "'NA", "'\"open", "ñandubay"]
    assert [(box.onset, box.offset, box.low_freq) for box in boxes[:2]] == [(5, 7, 2000), (15, 17, 2000)]


def test_confidence_follows_the_first_releases_columns_in_every_format(tmp_path):
    events_path = write_events(
        tmp_path / "a.jsonl", [make_event(0, None, confidence=0.875), make_event(9, None)]
    )
    rows = read_csv(export_dataset(events_path, tmp_path / "a.csv"))
    assert [list(row.items())[31] for row in rows] == [("confidence", "0.875"), ("confidence", "")]
    features = json.loads(export_dataset(events_path, tmp_path / "a.geojson").read_text())["features"]
    assert [feature["properties"]["confidence"] for feature in features] == [0.875, None]
    lines = export_dataset(events_path, tmp_path / "a.txt").read_text().splitlines()
    assert [line.split("\t")[20] for line in lines] == ["confidence", "0.875", ""]
    parquet_export.write_events(station.read_events(events_path), tmp_path / "a.parquet")
    table = parquet.read_table(tmp_path / "a.parquet")
    assert table.column_names[30:33] == ["individual", "event", "confidence"]
    assert table["confidence"].to_pylist() == [0.875, None]


def test_hourly_effort_distinguishes_silence_from_downtime(store, tmp_path):
    rows = read_csv(export_dataset(store, tmp_path / "hours.csv", "hours"))
    assert [(row["hour"][11:13], row["hours_listened"], row["songs"], row["gap"]) for row in rows] == [
        ("09", "1.0", "8", ""),
        ("10", "0.5", "1", RECORDER_FAILURE),
        ("11", "0.0", "0", RECORDER_FAILURE),
        ("12", "0.75", "0", RECORDER_FAILURE),
        ("13", "0.0", "0", "the station was stopped"),
        ("", "0.5", "0", "the clock was not trusted"),
    ]


def test_the_hours_of_simultaneous_and_of_undated_recordings_are_summed(tmp_path):
    runs = [make_run(0, 3600, run_id=name, trusted=name != "c") | {"recording": name} for name in "abc"]
    rows = read_csv(export_dataset(write_store(tmp_path / "store", [], runs), tmp_path / "a.csv", "hours"))
    assert (rows[0]["hours_listened"], rows[0]["gap"]) == ("2.0", "")
    assert (rows[-1]["hours_listened"], rows[-1]["gap"]) == ("1.0", "the recording has no start time")


@pytest.mark.parametrize(
    "time", ["2027-01-04T09:00:00.250Z", "2027-01-04T06:00:00-03:00", "2027-01-04T06:00:00"]
)
def test_the_values_of_another_program_are_exported_as_written(tmp_path, time):
    position = {"x": 4, "y": 2.0, "ellipse": {"azimuth_deg": 33.3}}
    event = {
        "id": "a",
        "start_s": 1,
        "end_s": 2.5,
        "time": time,
        "position": position,
        "theme": {"name": "b"},
    }
    (row,) = read_csv(export_dataset(write_events(tmp_path / "a.jsonl", [event]), tmp_path / "a.csv"))
    assert {column: cell for column, cell in row.items() if cell} == {
        "id": "a",
        "time": time,
        "start_s": "1",
        "end_s": "2.5",
        "x": "4",
        "y": "2.0",
        "azimuth_deg": "33.3",
        "theme": "b",
        "individual": "bird-1",
        "individual_probability": row["individual_probability"],
        "corrected": "False",
    }


def test_a_filtered_export_reports_a_damaged_record_every_time(tmp_path, caplog):
    events = make_bout(0, (4, 2), "a", "b")
    store = write_store(tmp_path / "store", events)
    execute_sql(store / "songs.sqlite", f"UPDATE records SET event = '{{' WHERE id = '{events[0]['id']}'")
    for _ in range(2):  # the second has the song table of the saved census
        caplog.clear()
        path = export_dataset(store, tmp_path / "a.csv", song_filter=SongFilter(themes=["b"]))
        assert [row["id"] for row in read_csv(path)] == [event["id"] for event in events[1::2]]
        assert "1 damaged record" in caplog.text


def test_a_failed_export_preserves_the_previous_file(store, tmp_path):
    path = export_dataset(store, tmp_path / "a.geojson")
    expected = path.read_bytes()
    events = [make_event(0, (1, 1)), make_event(9, None, position={"x": 1, "y": 1})]
    with pytest.raises(station.InputError, match=r"GeoJSON needs latitude and longitude; set array\.origin"):
        export_dataset(write_events(tmp_path / "a.jsonl", events), path)
    assert path.read_bytes() == expected
