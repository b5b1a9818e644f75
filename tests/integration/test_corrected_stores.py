"""Corrections through the writers of a store: the daemon, a new analysis and reprocessing."""

import numpy as np
import pytest

import station
from station.results.reprocess import Reprocessor
from support.events import read_stored
from support.pipeline import make_config, run_daemon
from support.results import open_dataset, run_census
from support.scenes import SQUARE_ARRAY_M, SURVEYED_ARRAY, record_three_birds


def read_labels(store):
    return [(event.individual, event.theme.name, event.site) for event in station.read_events(store)]


def test_the_daemon_publishes_corrected_names_and_they_can_still_be_undone(tmp_path):
    store = run_daemon(tmp_path, record_three_birds(), speed=6)
    assert list(run_census(store)) == [event["individual"] for event in read_stored(store)]
    station.correct_songs(store, ["bird-1", "bird-3"], name="blue")
    station.correct_songs(store, "theme-2", theme="4a")
    run_daemon(tmp_path, record_three_birds(), speed=6)
    published = [(event["individual"], event["theme"]["name"]) for event in read_stored(store)[3:]]
    assert published == [("blue", "theme-1"), ("bird-2", "4a"), ("blue", "theme-3")]
    station.undo_correction(store)
    station.undo_correction(store)
    assert {name: bird.themes for name, bird in run_census(store).items()} == {
        f"bird-{number}": [f"theme-{number}"] for number in (1, 2, 3)
    }


def test_corrections_and_the_site_survive_a_new_analysis_and_reprocessing(tmp_path, recording):
    store = tmp_path / "store"
    events = list(station.analyze_recording(recording, make_config(), store=store))
    station.correct_songs(store, events[0].id, name="blue")
    station.correct_songs(store, events[1].id, theme="4a")
    station.correct_songs(store, events[2].id, not_bird=True)
    expected = read_labels(store)
    assert [labels[:2] for labels in expected] == [("blue", "theme-1"), ("bird-2", "4a")]

    table = tmp_path / "selections.csv"
    table.write_text("start_s,end_s\n" + "".join(f"{song.start_s - 0.2},{song.end_s}\n" for song in events))
    config = make_config(SURVEYED_ARRAY | {"temperature_c": 19})
    new_events = list(station.analyze_recording(recording, config, selections=table, store=store))
    assert not {event.id for event in new_events} & {event.id for event in events}
    run_census(store)
    assert read_labels(store) == expected

    array = SURVEYED_ARRAY | {"microphones": np.add(SQUARE_ARRAY_M, [1, 0, 0]).tolist()}
    dataset = open_dataset(store, config=make_config(array))
    Reprocessor(dataset, None, is_library_explicit=False).save_events()
    run_census(store)
    assert read_labels(store) == expected
    assert next(station.read_events(store)).position.x == pytest.approx(new_events[0].position.x + 1, abs=0.1)
