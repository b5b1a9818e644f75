"""Birds, themes and sites keep their identifiers, in every result and as a store changes."""

import shutil
from dataclasses import replace
from datetime import timedelta

import msgspec
import numpy as np
import pytest

import station
from station.core.events import SongEvent
from station.pipeline.deployment import Deployment
from station.results import correcting
from station.results.reprocess import select_surveyed_site
from station.results.site_summary import summarize_sites
from station.storage.event_store import EventStore
from station.storage.records import Record, Snapshot
from support.events import DAWN, make_bout, make_event, make_run, read_csv, write_events, write_store
from support.pipeline import make_config
from support.results import count_songs, export_dataset, list_ids, open_dataset, run_census
from support.scenes import SQUARE_ARRAY_M
from support.songs import FENCE_M, WILLOW_M

DAY_S = 86_400


def make_neighbours(start_s=0, labels=("bird-7", "bird-3"), **changes):
    first = make_bout(start_s, FENCE_M, "a", individual=labels[0], **changes)
    return first + make_bout(start_s + 1, WILLOW_M, "b", individual=labels[1], **changes)


def add_deployment(store, start_s, **array):
    """Add two birds of a deployment that names no site, as version 0.1.0 wrote them."""
    config = make_config({"microphones": SQUARE_ARRAY_M} | array, station={"id": "rig"})
    snapshot = Snapshot.from_deployment(Deployment.from_config(config, {}))
    events = make_neighbours(start_s, site=None, deployment=snapshot.id)
    write_store(store, events, [make_run(start_s, 3600, run_id=snapshot.id) | {"deployment": snapshot.id}])
    with EventStore(store, writing=True) as opened_store:
        opened_store.put_records([Record.from_value(snapshot)])
    return config


def list_sites(store):
    dataset = open_dataset(store)
    return summarize_sites(dataset, dataset.load_season())


def test_every_result_has_the_identifiers_that_the_station_published(tmp_path):
    events = make_neighbours()
    store = write_store(tmp_path / "store", events)
    expected = [event["individual"] for event in events]
    assert count_songs(store) == {"bird-7": 8, "bird-3": 8}
    assert [row["individual"] for row in read_csv(export_dataset(store, tmp_path / "a.csv"))] == expected
    assert [event.individual for event in station.read_events(store)] == expected
    assert [bird.individual for bird in station.count_individuals(station.read_events(store))] == expected[
        ::8
    ]


def test_new_and_earlier_songs_do_not_renumber_birds(tmp_path):
    store = write_store(tmp_path / "store", make_neighbours(DAY_S, (None, None)))
    assert list(run_census(store)) == ["bird-1", "bird-2"]
    earlier = make_bout(0, (30, -30), "c")
    write_store(store, earlier + make_neighbours(2 * DAY_S, (None, None)))
    assert count_songs(store) == {"bird-1": 16, "bird-2": 16, "bird-3": 8}


def test_the_number_of_a_bird_that_is_gone_is_not_reused(tmp_path):
    store = write_store(tmp_path / "store", make_neighbours(0, (None, None)))
    station.correct_songs(store, "bird-2", not_bird=True)
    assert list(run_census(store)) == ["bird-1"]
    write_store(store, make_bout(DAY_S, (30, -30), "c"))
    assert list(run_census(store)) == ["bird-1", "bird-3"]


def test_a_bird_that_the_station_missed_gets_an_identifier_that_it_will_never_issue(tmp_path):
    store = write_store(tmp_path / "store", make_neighbours(0, ("bird-1", "bird-1")))
    copy = shutil.copytree(store, tmp_path / "copy")
    first, second = run_census(store)
    assert (first, second[:6]) == ("bird-1", "bird-c")
    assert list(run_census(copy)) == [first, second]


def test_a_bird_that_the_station_numbered_twice_keeps_one_identifier(tmp_path):
    store = write_store(tmp_path / "store", make_bout(0, FENCE_M, "a", individual="bird-1"))
    run_census(store)
    write_store(store, make_bout(900, FENCE_M, "a", count=30, individual="bird-2"))
    assert count_songs(store) == {"bird-1": 38}
    write_store(store, [make_event(1300, FENCE_M, "a", individual="bird-2")])
    assert {event.individual for event in station.read_events(store)} == {"bird-1"}
    with pytest.raises(station.InputError, match="counts 'bird-2' as part of 'bird-1'"):
        station.correct_songs(store, "bird-2", name="x")


def test_the_birds_and_learned_themes_of_two_stations_are_told_apart(tmp_path):
    events = [
        event
        for station_id in ("north", "south")
        for event in make_bout(0, FENCE_M, "theme-1", individual="bird-1", station=station_id)
    ]
    store = write_store(tmp_path / "store", events)
    assert {name: bird.themes for name, bird in run_census(store).items()} == {
        "north/bird-1": ["north/theme-1"],
        "south/bird-1": ["south/theme-1"],
    }
    assert list(run_census(store, only="south")) == ["south/bird-1"]
    with pytest.raises(station.InputError, match="write its station too, like north/bird-1"):
        station.correct_songs(store, "bird-1", name="x")


def test_without_its_library_a_theme_has_the_name_under_which_it_was_last_heard(tmp_path):
    themes = [{"name": name, "id": "5e"} for name in ("theme-1", "4a")]
    path = write_events(tmp_path / "a.jsonl", [make_event(0, None) | {"theme": theme} for theme in themes])
    assert [event.theme.name for event in station.read_events(path)] == ["4a", "4a"]


def test_settings_do_not_make_a_new_site_but_another_array_does(tmp_path):
    store = tmp_path / "store"
    add_deployment(store, 0)
    add_deployment(store, DAY_S, temperature_c=5)
    assert count_songs(store) == {"bird-7": 16, "bird-3": 16}
    add_deployment(store, 2 * DAY_S, microphones=np.multiply(SQUARE_ARRAY_M, 0.5).tolist())
    birds = run_census(store)
    assert (len(birds), len(birds["bird-7"].songs)) == (4, 16)
    assert sorted(len(summary.runs) for summary in list_sites(store)) == [1, 2]


def test_reprocessing_selects_only_the_array_that_the_config_describes(tmp_path):
    store = tmp_path / "store"
    add_deployment(store, 0, microphones=np.multiply(SQUARE_ARRAY_M, 0.5).tolist())
    (first_site,) = [summary.site for summary in list_sites(store)]
    config = make_config({"microphones": np.add(SQUARE_ARRAY_M, 0.6).tolist()}, station={"id": "rig"})

    def select_site(only=None):
        dataset = open_dataset(store, only, config)
        return select_surveyed_site(dataset, dataset.load_season())

    assert select_site() is None
    add_deployment(store, DAY_S)
    assert select_site() not in (None, first_site)
    assert select_site(only=first_site.name) == first_site


def test_a_site_is_assigned_afterwards_from_a_date_with_its_effort(tmp_path):
    runs = [make_run(0, 3600), make_run(DAY_S, 1800, run_id="later")]
    later_events = make_neighbours(DAY_S)
    store = write_store(tmp_path / "store", make_neighbours() + later_events, runs)
    arguments = (["meadow"], "marsh", DAWN + timedelta(hours=12))
    (change,) = correcting.assign_site(open_dataset(store), *arguments).changes
    assert (change.before, change.after, change.songs) == ("meadow", "marsh", list_ids(later_events))
    assert correcting.assign_site(open_dataset(store), *arguments).number is None
    assert {summary.site.name: summary.runs[0].seconds for summary in list_sites(store)} == {
        "marsh": 1800,
        "meadow": 3600,
    }
    assert len(run_census(store)) == 4
    station.undo_correction(store)
    assert len(run_census(store)) == 2


def test_a_saved_table_follows_revisions_deletions_and_a_restored_backup(tmp_path):
    def assert_current():
        actual = open_dataset(store).load_season().songs
        expected = open_dataset(store).load_season(rereads_songs=True).songs
        assert actual.get_ids(slice(None)) == expected.get_ids(slice(None))
        assert actual.theme.to_list() == expected.theme.to_list()
        np.testing.assert_array_equal(actual.x_m, expected.x_m)
        return actual

    events = make_neighbours()
    store = write_store(tmp_path / "store", events[:12])
    backup = (store / "songs.sqlite").read_bytes()
    run_census(write_store(store, events[12:]))
    with EventStore(store, writing=True) as opened_store:
        revised = replace(msgspec.convert(events[2], SongEvent), position=None, theme=None, revision=1)
        opened_store.put_records([Record.from_value(revised)])
        opened_store.delete_records([5, opened_store.get_last_number()])
    write_store(store, [make_event(900, FENCE_M, "new")])
    assert (len(assert_current()), assert_current().is_located.sum()) == (15, 14)
    run_census(store)
    (store / "songs.sqlite").write_bytes(backup)
    write_store(store, make_bout(2000, FENCE_M, "other"))
    assert len(assert_current()) == 20
