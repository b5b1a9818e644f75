"""`station reprocess`."""

import json

import numpy as np

from support.commands import run_command, run_expecting_error, run_station
from support.events import make_event, read_stored, write_events
from support.pipeline import run_daemon, run_pipeline
from support.scenes import (
    PERCHES_M,
    SQUARE_ARRAY_M,
    compute_position_error_m,
    generate_song,
    record_scene,
    record_three_birds,
    write_config,
)

SURVEY_ERRORS_M = [[0.6, 0, 0], [0, -0.5, 0], [0, 0, 0], [0, 0.4, 0]]


def test_a_better_survey_temperature_log_and_library_correct_the_stored_songs(tmp_path, library):
    songs = [
        (2 + 4 * index, 0.5 * generate_song(index, 1), position_m)
        for index, position_m in enumerate(PERCHES_M)
    ]
    inaccurate_array = {
        "microphones": np.add(SQUARE_ARRAY_M, SURVEY_ERRORS_M).tolist(),
        "survey_error_m": 0.4,
    }
    store = run_daemon(tmp_path, record_scene(songs, 14, temperature_c=4), array=inaccurate_array)
    original_events = read_stored(store)
    assert 0.6 < max(map(compute_position_error_m, original_events, PERCHES_M)) < 8
    first_id = original_events[0]["id"]
    run_station("clock", "2027-01-04 09:00Z", "--song", first_id, "--config", tmp_path / "config.yaml")

    log_path = tmp_path / "air.csv"
    log_path.write_text(
        f"Time;Temperature (°C)\n{read_stored(store)[0]['time'][:-1]};4,0\n2027-01-01 00:00;n/a\n"
    )
    options = ["--config", write_config(tmp_path), "--library", library]
    options += ["--temperatures", log_path, "--time-zone", "utc"]
    events = run_station("reprocess", store, *options)
    assert [event["id"] for event in events] == [event["id"] for event in original_events]
    assert max(map(compute_position_error_m, events, PERCHES_M)) < 0.2
    assert max(event["position"]["error_m"] for event in events) < 0.4
    assert [event["theme"]["name"] for event in events] == ["theme 0", "theme 1", None]

    assert run_station("reprocess", store, *options, "--save") == []
    assert read_stored(store) == [event | {"revision": event["revision"] + 1} for event in events]
    # A single song with no theme is too little for a bird, but the interval allows for it.
    birds = run_station("census", store)
    assert [(bird["themes"], bird["count"]["most"]) for bird in birds] == [(["theme 0"], 3), (["theme 1"], 3)]


def test_the_same_settings_reproduce_the_positions(tmp_path, config):
    original_events = run_pipeline(record_three_birds())
    expected_m = [(event["position"]["x"], event["position"]["y"]) for event in original_events]
    events = run_station("reprocess", write_events(tmp_path / "a.jsonl", original_events), "--config", config)
    assert len(events) == 3
    assert max(map(compute_position_error_m, events, expected_m)) < 0.02


def test_a_temperature_log_is_not_applied_to_untrusted_times(tmp_path):
    trusted_event = make_event(0, None)
    untrusted_event = make_event(5, None, clock=trusted_event["clock"] | {"trusted": False, "source": None})
    events_path = write_events(tmp_path / "a.jsonl", [trusted_event, untrusted_event])
    log_path = tmp_path / "air.csv"
    log_path.write_text("time,temperature_c\n2027-01-04 09:00Z,4\n")
    config = write_config(tmp_path, station={"id": "rig", "site": "meadow"})
    process = run_command("station", "reprocess", events_path, "--config", config, "--temperatures", log_path)
    events = map(json.loads, process.stdout.splitlines())
    assert [event["temperature"]["source"] for event in events] == ["log", "config"]
    assert "not applied to 1 songs" in process.stderr


def test_an_incomplete_event_is_rejected_with_the_missing_field(tmp_path, config):
    event = make_event(0, (4, 2))
    del event["evidence"]
    events_path = write_events(tmp_path / "a.jsonl", [event])
    error = run_expecting_error("station", "reprocess", events_path, "--config", config)
    assert f"song {event['id']}: Object missing required field `evidence`; give complete events" in error
