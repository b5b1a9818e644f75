"""Online assignment of songs to individuals."""

import numpy as np

from station.census.tracker import IndividualTracker, TrackerParameters
from support.seasons import Regime, list_observations, simulate_season
from support.songs import FENCE_M, WILLOW_M, make_observation, make_observations


def assign_individuals(tracker, songs):
    return [tracker.assign_individual(song) for song in sorted(songs, key=lambda song: song.start_s)]


def test_alternating_individuals_keep_their_names():
    songs = make_observations(0, FENCE_M, "a") + make_observations(5, WILLOW_M, "b")
    assert assign_individuals(IndividualTracker(), songs) == ["bird-1", "bird-2"] * 8


def test_a_new_theme_on_the_perch_and_a_known_theme_on_a_new_perch_keep_the_name():
    songs = make_observations(0, FENCE_M, "a")
    songs += [make_observation(90, FENCE_M, "b"), make_observation(900, WILLOW_M, "a")]
    assert assign_individuals(IndividualTracker(), songs) == ["bird-1"] * 10


def test_an_unlocated_song_has_no_individual():
    assert IndividualTracker().assign_individual(make_observation(0, None)) is None


def test_countersinging_splits_off_a_new_individual():
    songs = make_observations(0, FENCE_M, count=12) + make_observations(65, WILLOW_M, count=6)
    names = assign_individuals(IndividualTracker(), songs)
    assert names[:7] == ["bird-1"] * 7
    assert names[-4:] == ["bird-1", "bird-2"] * 2


def test_names_and_numbering_continue_from_a_restored_history():
    tracker = IndividualTracker([(song, "bird-7") for song in make_observations(0, FENCE_M)], 9)
    songs = [make_observation(90, FENCE_M, "a"), make_observation(95, WILLOW_M, "b")]
    assert assign_individuals(tracker, songs) == ["bird-7", "bird-10"]


def test_only_known_individuals_are_assigned_while_none_can_be_added():
    tracker = IndividualTracker([(make_observation(0, FENCE_M), "bird-1")], 1)
    songs = [make_observation(10, WILLOW_M, "b"), make_observation(20, FENCE_M, "a")]
    assert [tracker.assign_individual(song, allow_new=False) for song in songs] == [None, "bird-1"]
    assert tracker.last_individual_number == 1


def test_an_individual_with_one_song_is_evicted_before_an_older_resident():
    tracker = IndividualTracker(parameters=TrackerParameters(max_individual_count=4))
    visitors = [make_observation(1000 * number, (20 * number, 0), str(number)) for number in range(1, 5)]
    assign_individuals(tracker, make_observations(0, FENCE_M) + visitors)
    songs = [make_observation(9000, FENCE_M), make_observation(9900, (20, 0), "1")]
    assert assign_individuals(tracker, songs) == ["bird-1", "bird-6"]


def test_a_bird_keeps_any_restored_name_when_it_returns_after_hours_of_other_songs():
    tracker = IndividualTracker([(song, "blue ring") for song in make_observations(0, FENCE_M)], 0)
    assign_individuals(tracker, make_observations(900, WILLOW_M, "b", count=1500))
    assert tracker.assign_individual(make_observation(40_000, FENCE_M)) == "blue ring"


def test_two_sites_never_share_an_individual():
    songs = make_observations(0, FENCE_M, count=80) + make_observations(5, FENCE_M, count=80, site="marsh")
    assert assign_individuals(IndividualTracker(), songs) == ["bird-1", "bird-2"] * 80


def test_a_stray_event_beside_an_established_bird_takes_no_number():
    songs = [*make_observations(0, FENCE_M, count=60), make_observation(900, (90, 90), "noise")]
    assert assign_individuals(IndividualTracker(), songs)[-2:] == ["bird-1", None]


def test_each_bird_of_a_simulated_season_mostly_has_one_name_of_its_own():
    season = simulate_season(Regime(resident_count=4, day_count=6), seed=1)
    tracker = IndividualTracker(parameters=TrackerParameters(max_bout_count=100))
    names = np.array(assign_individuals(tracker, list_observations(season.songs)), dtype=str)
    main_names = set()
    for bird in range(4):
        values, counts = np.unique(
            names[(season.bird == bird) & ~np.isnan(season.songs.x_m)], return_counts=True
        )
        assert counts.max() > 0.8 * counts.sum()
        main_names.add(values[counts.argmax()])
    assert len(main_names) == 4
