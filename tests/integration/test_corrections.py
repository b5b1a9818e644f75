"""Corrections change exactly their songs, hold as the data changes, and can be undone."""

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import station
from station.results import correcting, individual_labels
from station.results.corrections import CorrectedField
from station.storage.event_store import EventStore
from support.events import make_bout, make_event, write_events, write_store
from support.results import count_songs, list_ids, open_dataset, run_census
from support.scenes import generate_song

PERCHES_M = [(4, 2), (-21, 22), (25, -23), (-24, -20)]
THEMES = "abcd"
DAY_S = 86_400


def make_chorus(start_s=0, count=8, **changes):
    """Return a bout of each of four birds, whose songs overlap, one bird after the other."""
    return [
        event
        for index, perch_m in enumerate(PERCHES_M)
        for event in make_bout(
            start_s + index / 2,
            perch_m,
            THEMES[index],
            count=count,
            individual=f"bird-{index + 1}",
            **changes,
        )
    ]


def read_labels(path):
    return {
        event.id: (event.individual, event.theme and event.theme.name, event.species and event.species.name)
        for event in station.read_events(path)
    }


def summarize_changes(result):
    return [(change.field, change.before, change.after, len(change.songs)) for change in result.changes]


@pytest.fixture
def events():
    return make_chorus()


@pytest.fixture
def store(tmp_path, events):
    return write_store(tmp_path / "store", events)


def test_a_merge_is_idempotent_and_leaves_the_other_identifiers(store):
    result = station.correct_songs(store, ["bird-2", "bird-3"], name="x")
    assert summarize_changes(result) == [("individual", "bird-2", "x", 8), ("individual", "bird-3", "x", 8)]
    repeated = station.correct_songs(store, ["bird-2", "bird-3"], name="x")
    assert (result.number, repeated.number, repeated.changes) == (1, None, [])
    assert count_songs(store) == {"bird-1": 8, "x": 16, "bird-4": 8}
    assert run_census(store)["x"].count.birds == 3


def test_a_merged_identifier_is_not_applied_to_the_whole_merge_nor_given_again(store):
    station.correct_songs(store, ["bird-2", "bird-3"], name="x")
    with pytest.raises(station.InputError, match="correction 1 made 'bird-3' 'x'"):
        station.correct_songs(store, "bird-3", name="y")
    with pytest.raises(station.InputError, match="no bird has it now"):
        station.correct_songs(store, "bird-1", name="bird-3")
    with pytest.raises(station.InputError, match="no theme has it now"):
        station.correct_songs(store, "a", theme="theme-9")


def test_a_merge_and_a_later_renaming_hold_for_new_songs(store):
    station.correct_songs(store, ["bird-2", "bird-3"], name="x")
    write_store(store, make_chorus(DAY_S, count=40))
    assert [event.individual for event in station.read_events(store)][32::40] == [
        "bird-1",
        "x",
        "x",
        "bird-4",
    ]
    assert count_songs(store) == {"bird-1": 48, "x": 96, "bird-4": 48}
    station.correct_songs(store, "x", name="y")
    write_store(store, make_chorus(2 * DAY_S))
    assert count_songs(store) == {"bird-1": 56, "y": 112, "bird-4": 56}


def test_naming_a_bird_after_another_merges_them(store):
    station.correct_songs(store, "bird-2", name="bird-4")
    write_store(store, make_chorus(DAY_S))
    assert count_songs(store) == {"bird-1": 16, "bird-4": 32, "bird-3": 16}


@pytest.mark.parametrize("song_indices", [[0], [3], [0, 1, 2, 3, 4, 5]])
def test_named_songs_leave_the_rest_of_their_bird_as_it_was(store, events, song_indices):
    song_ids = [events[index]["id"] for index in song_indices]
    station.correct_songs(store, song_ids, name="visitor")
    birds = run_census(store)
    assert birds["visitor"].songs == song_ids
    assert len(birds["bird-1"].songs) == 8 - len(song_ids)


def test_naming_one_whole_bird_and_most_of_another_leaves_the_rest(store, events):
    station.correct_songs(store, list_ids(events[:13]), name="x")
    assert count_songs(store) == {"x": 13, "bird-2": 3, "bird-3": 8, "bird-4": 8}


def test_one_visitor_attracts_no_later_songs(store, events):
    station.correct_songs(store, events[0]["id"], name="visitor")
    write_store(store, make_chorus(DAY_S, count=30))
    assert count_songs(store) == {"visitor": 1, "bird-1": 37, "bird-2": 38, "bird-3": 38, "bird-4": 38}


def test_later_songs_follow_a_split_also_across_another_correction(tmp_path):
    def make_visits(start_s):
        return [make_bout(start_s + 600 * index, (4 + 6 * index, 2), "a") for index in range(2)]

    west, east = make_visits(0)
    store = write_store(tmp_path / "store", west + east)
    assert count_songs(store) == {"bird-1": 16}
    station.correct_songs(store, list_ids(east), name="east")
    later_west, later_east = make_visits(DAY_S)
    write_store(store, later_west + later_east)
    assert run_census(store)["east"].songs == list_ids(east + later_east)
    result = station.correct_songs(store, west[0]["id"], name="visitor")
    assert summarize_changes(result) == [("individual", "bird-1", "visitor", 1)]


def test_a_dataset_classifies_later_songs_again_only_if_their_input_changes(tmp_path, monkeypatch):
    west, east, later = (
        make_bout(start_s, (x_m, 2), "a") for start_s, x_m in ((0, 4), (600, 10), (DAY_S, 10))
    )
    store = write_store(tmp_path / "store", west + east)
    station.correct_songs(store, list_ids(east), name="east")
    dataset = open_dataset(write_store(store, later))
    assert dataset.update_census().birds.individual.get_value(-1) == "east"

    with monkeypatch.context() as patch:
        patch.setattr(individual_labels, "classify_songs", None)  # a call would raise TypeError
        result = correcting.correct_songs(dataset, [west[0]["id"]], CorrectedField.INDIVIDUAL, "visitor")
    assert summarize_changes(result) == [("individual", "bird-1", "visitor", 1)]

    write_store(store, [event | {"position": west[0]["position"], "revision": 1} for event in later])
    assert dataset.load_season().birds.individual.get_value(-1) == "bird-1"


def test_an_unlocated_song_can_be_a_bird_of_its_own(store):
    unlocated = make_event(500, None)
    write_store(store, [unlocated])
    station.correct_songs(store, unlocated["id"], name="far")
    bird = run_census(store)["far"]
    assert (bird.songs, bird.probabilities, bird.territory) == ([unlocated["id"]], [1.0], None)


def test_a_rejected_song_leaves_every_result_until_it_is_labelled_again(store, events):
    song_id = events[0]["id"]
    result = station.correct_songs(store, song_id, not_bird=True)
    assert summarize_changes(result) == [("bird", True, False, 1), ("individual", "bird-1", None, 1)]
    assert song_id not in read_labels(store)
    assert count_songs(store)["bird-1"] == 7
    station.correct_songs(store, song_id, theme="a")
    assert count_songs(store)["bird-1"] == 8


def test_a_song_of_another_species_leaves_its_bird_which_keeps_its_species(tmp_path):
    events = [make_event(10 * index, (4, 2), "a", "wren") for index in range(8)]
    store = write_store(tmp_path / "store", events)
    station.correct_songs(store, events[0]["id"], species="thrush")
    (bird,) = run_census(store).values()
    assert (bird.species, bird.songs) == ("wren", list_ids(events[1:]))
    station.correct_songs(store, "bird-1", species="sparrow")
    write_store(store, [make_event(DAY_S + 10 * index, (4, 2), "a", "wren") for index in range(20)])
    (bird,) = run_census(store).values()
    assert (bird.species, len(bird.songs)) == ("sparrow", 27)


def test_corrections_of_a_theme_apply_to_its_later_songs(store):
    station.correct_songs(store, ["a", "b"], theme="ab")
    assert station.correct_songs(store, ["a", "b"], theme="ab").number is None
    station.correct_songs(store, "c", not_bird=True)
    station.correct_songs(store, "d", species="wren")
    write_store(store, make_chorus(DAY_S))
    assert set(list(read_labels(store).values())[24:]) == {
        ("bird-1", "ab", None),
        ("bird-2", "ab", None),
        ("bird-4", "d", "wren"),
    }


def test_a_corrected_theme_follows_its_renaming_in_the_library(store, events):
    with station.open_library(store / "library", create=True) as library:
        station.enroll_examples(library, {"4a": [generate_song(0)]})
        station.correct_songs(store, events[0]["id"], theme="4a")
        library.rename_entry(library.find_entry("theme", "4a"), "4b")
        station.enroll_examples(library, {"4a": [generate_song(1)]})
    assert read_labels(store)[events[0]["id"]][1] == "4b"


def test_a_name_of_both_a_bird_and_a_theme_must_be_qualified(store):
    station.correct_songs(store, "bird-2", name="a")
    with pytest.raises(station.InputError, match="write bird:a or theme:a"):
        station.correct_songs(store, "a", species="wren")
    (change,) = station.correct_songs(store, "theme:a", species="wren").changes
    assert change.songs == run_census(store)["bird-1"].songs


def test_a_prefix_must_be_unique_and_long_enough(tmp_path):
    song_ids = ["abcd12", "abcd34", "ffff00"]
    store = write_store(tmp_path / "store", [make_event(0, None, id=song_id) for song_id in song_ids])
    (change,) = station.correct_songs(store, ["ABCD3", "ffff"], theme="t").changes
    assert change.songs == song_ids[1:]
    with pytest.raises(station.InputError, match="'abcd' starts 2 song ids"):
        station.correct_songs(store, "abcd", theme="t")
    with pytest.raises(station.InputError, match="no bird or song 'fff'"):
        station.correct_songs(store, "fff", theme="t")


def test_corrections_find_their_songs_in_a_new_analysis(tmp_path, events):
    """The new events have other ids, boundaries and bird numbers. Each song overlaps other birds' songs."""
    path = write_events(tmp_path / "songs.jsonl", events)
    station.correct_songs(path, ["bird-2", "bird-3"], name="x")
    station.correct_songs(path, events[1]["id"], name="visitor")
    station.correct_songs(path, events[26]["id"], not_bird=True)
    new_events = make_chorus(0.3)
    for event in new_events:
        event["individual"] = f"bird-{5 - int(event['individual'][-1])}"
    birds = run_census(write_events(path, new_events))
    assert birds["x"].songs == list_ids(sorted(new_events[8:24], key=lambda event: event["start_s"]))
    assert birds["visitor"].songs == [new_events[1]["id"]]
    assert sorted(len(bird.songs) for bird in birds.values()) == [1, 7, 7, 16]


def test_a_stores_songs_that_a_new_analysis_replaces_do_not_follow_a_visitor(store, events):
    station.correct_songs(store, list_ids(events[:3]), name="visitor")
    station.correct_songs(store, ["bird-2", "bird-3"], name="x")
    new_events = make_chorus(0.1)
    with EventStore(write_store(store, new_events), writing=True) as opened_store:
        opened_store.delete_records(range(2, 2 + len(events)))
    assert count_songs(store) == {"visitor": 3, "bird-1": 5, "x": 16, "bird-4": 8}


def test_a_song_that_a_new_analysis_misses_does_not_pass_its_correction_to_a_neighbour(tmp_path, events):
    path = write_events(tmp_path / "songs.jsonl", events)
    station.correct_songs(path, events[0]["id"], not_bird=True)
    assert len(read_labels(write_events(path, make_chorus(0.1)[1:]))) == 31


@pytest.mark.parametrize(("listed_count", "expected"), [(8, {"blue": 48}), (1, {"blue": 1, "bird-1": 47})])
def test_corrections_csv_names_a_whole_bird_only_if_it_lists_the_bird(store, events, listed_count, expected):
    rows = "".join(f"{song_id.upper()},blue\n" for song_id in list_ids(events[:listed_count]))
    (store / "corrections.csv").write_text(f"song,individual\n{rows}")
    write_store(store, make_chorus(DAY_S, count=40))
    assert count_songs(store) == {"bird-2": 48, "bird-3": 48, "bird-4": 48} | expected


def test_a_number_in_corrections_csv_is_not_confused_with_the_stations(store, events):
    rows = "".join(f"{song_id},bird-2\n" for song_id in list_ids(events[:8]))
    (store / "corrections.csv").write_text(f"song,individual\n{rows}")
    birds = run_census(store)
    assert (len(birds), birds["bird-2"].songs) == (4, list_ids(events[:8]))


def test_an_earlier_correction_is_undone_alone_and_stays_in_the_log(store):
    station.correct_songs(store, "bird-1", name="x")
    station.correct_songs(store, "bird-2", name="y")
    assert summarize_changes(station.undo_correction(store, 1)) == [("individual", "x", "bird-1", 8)]
    assert station.undo_correction(store, 1).number is None
    assert list(count_songs(store)) == ["bird-1", "y", "bird-3", "bird-4"]
    log = open_dataset(store).results.list_corrections()
    assert [(entry.number, bool(entry.undone)) for entry in log] == [(1, True), (2, False)]


@settings(max_examples=8, phases=[Phase.generate])  # shrinking would take minutes
@given(
    st.lists(
        st.tuples(
            st.sets(st.integers(0, 31), min_size=1),
            st.sampled_from(
                [{"name": "x"}, {"name": "y"}, {"theme": "a"}, {"theme": "z"}, {"species": "wren"}]
            ),
        ),
        max_size=4,
    )
)
def test_each_correction_changes_only_its_songs_and_undo_restores_them(tmp_path_factory, steps):
    events = make_chorus()
    store = write_store(tmp_path_factory.mktemp("store"), events)
    history = [read_labels(store)]
    for indices, change in steps:
        song_ids = {events[index]["id"] for index in indices}
        if not station.correct_songs(store, list(song_ids), **change).number:
            continue
        assert station.correct_songs(store, list(song_ids), **change).number is None
        labels = read_labels(store)
        assert {song_id for song_id in labels if labels[song_id] != history[-1][song_id]} <= song_ids
        assert all(set(change.values()) <= set(labels[song_id]) for song_id in song_ids)
        history.append(labels)
    for expected in reversed(history[:-1]):
        correcting.undo_correction(open_dataset(store))
        assert read_labels(store) == expected


def test_a_damaged_log_is_an_error_rather_than_an_uncorrected_result(store):
    station.correct_songs(store, "bird-1", name="x")
    path = store / "results.sqlite"
    path.write_bytes(path.read_bytes()[:100] + bytes(path.stat().st_size - 100))
    with pytest.raises(station.InputError, match=r"results\.sqlite: is damaged; restore it"):
        run_census(store)
