"""The census of one site, on cases whose birds are known."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from station.census.estimate import estimate_site_census
from station.census.observation import tabulate_observations
from support.seasons import Regime, simulate_season
from support.songs import FENCE_M, WILLOW_M, make_observation, make_observations

DAY_S = 86_400
PERCHES_M = [(0, 0), (12, 0), (0, 12), (12, 12)]


def run_census(*bouts, theme_groups=None):
    songs = tabulate_observations(list(itertools.chain(*bouts)))
    return estimate_site_census(songs, np.arange(100) if theme_groups is None else np.array(theme_groups))


def count_birds(census):
    return sum(len(population.individuals) for population in census.populations)


@pytest.mark.parametrize("delay_s", [0.5, 5])
def test_one_theme_overlapping_or_alternating_from_two_perches_is_two_birds(delay_s):
    census = run_census(make_observations(0, FENCE_M), make_observations(delay_s, WILLOW_M))
    assert census.individual.tolist() == [0] * 8 + [1] * 8
    assert census.separated_pairs == {(0, 1)}


def test_one_theme_from_two_perches_in_sequence_is_one_bird_and_perhaps_two():
    census = run_census(make_observations(0, FENCE_M), make_observations(600, WILLOW_M))
    (population,) = census.populations
    assert (population.individuals, population.least, population.most) == ([0], 1, 2)
    assert census.probability.min() < 0.95


def test_an_echo_of_every_song_is_no_bird():
    assert count_birds(run_census(make_observations(0, FENCE_M), make_observations(0.05, WILLOW_M))) == 1


@pytest.mark.parametrize("changes_in_bout", [(), ("theme",), ("theme", "perch")])
def test_a_male_with_16_themes_on_four_perches_is_one_bird(changes_in_bout):
    rng = np.random.default_rng(1)
    songs = []
    for bout in range(64):
        themes = rng.integers(16, size=8 if "theme" in changes_in_bout else 1)
        perches = rng.integers(4, size=8 if "perch" in changes_in_bout else 1)
        for index, theme, perch in np.broadcast(range(8), themes, perches):
            songs.append(make_observation(600 * bout + 10 * index, PERCHES_M[perch], str(theme)))
    assert run_census(songs).individual.tolist() == [0] * len(songs)


@pytest.mark.parametrize(("interval_s", "expected_least"), [(150, 1), (37, 4)])
def test_four_perches_with_their_own_themes_may_be_one_male_unless_they_sing_together(
    interval_s, expected_least
):
    songs = [
        make_observation(interval_s * bout + 10 * index, PERCHES_M[bout % 4], f"{bout % 4}-{index % 4}")
        for bout in range(64)
        for index in range(12)
    ]
    (population,) = run_census(songs).populations
    assert (population.least, population.most) == (expected_least, 4)


@pytest.mark.parametrize(("later_themes", "expected_count"), [("wxyz", 2), ("abyz", 2), ("abcdyz", 1)])
def test_a_replacement_both_loses_and_gains_themes(later_themes, expected_count):
    rng = np.random.default_rng(1)
    bouts = [
        make_observations(
            day * DAY_S + 900 * index, PERCHES_M[rng.integers(4)], str(rng.choice(list(themes)))
        )
        for day, themes in enumerate(["abcd"] * 10 + [later_themes] * 10)
        for index in range(10)
    ]
    assert count_birds(run_census(*bouts)) == expected_count


def test_near_duplicate_themes_are_one_theme():
    bouts = [
        make_observations(900 * index, *visit)
        for index, visit in enumerate([(FENCE_M, "a"), (WILLOW_M, "b")] * 3)
    ]
    assert count_birds(run_census(*bouts)) == 2
    assert count_birds(run_census(*bouts, theme_groups=[0, 0])) == 1


def test_species_are_counted_separately_and_a_rare_wrong_species_is_outvoted():
    census = run_census(
        make_observations(0, FENCE_M, "a", species="sparrow"),
        make_observations(5, FENCE_M, "b", species="wren"),
        [make_observation(80, FENCE_M, "a", species="wren"), make_observation(90, FENCE_M, "a")],
    )
    assert census.individual.tolist() == [0] * 8 + [1] * 8 + [0, 0]
    assert [(population.species, population.individuals) for population in census.populations] == [
        (0, [0]),
        (1, [1]),
    ]


@pytest.mark.parametrize(("second_theme", "expected"), [("b", 0), ("a", -1)])
def test_an_unlocated_song_is_assigned_only_if_its_theme_identifies_the_bird(second_theme, expected):
    bouts = [make_observations(0, FENCE_M, "a"), make_observations(3, WILLOW_M, second_theme)]
    assert run_census(*bouts, [make_observation(500, None, "a")]).individual[-1] == expected


def test_a_theme_that_is_almost_never_located_is_not_given_to_the_bird_of_its_misnamed_song():
    bout = [*make_observations(0, FENCE_M, "a"), make_observation(80, FENCE_M, "distant")]
    census = run_census(bout, make_observations(900, None, "distant", count=50))
    assert census.individual.tolist() == [0] * 9 + [-1] * 50


@pytest.mark.parametrize(("resident_song_count", "expected_count"), [(9, 2), (200, 1)])
def test_the_minimum_song_count_is_lower_in_a_short_recording(resident_song_count, expected_count):
    resident = make_observations(0, FENCE_M, "a", count=resident_song_count)
    assert (
        count_birds(run_census(resident, make_observations(5000, WILLOW_M, "b", count=3))) == expected_count
    )


def test_three_songs_of_three_themes_from_three_perches_are_three_birds():
    songs = [make_observation(5 * index, PERCHES_M[index], theme) for index, theme in enumerate("abc")]
    assert run_census(songs).individual.tolist() == [0, 1, 2]


@pytest.mark.parametrize("song_count", [0, 2])
def test_without_located_songs_there_is_no_population(song_count):
    census = run_census(make_observations(0, None, count=song_count))
    assert (census.individual.tolist(), census.populations) == ([-1] * song_count, [])


def test_songs_of_different_timelines_are_never_concurrent():
    bouts = [
        make_observations(0, FENCE_M, timeline="first"),
        make_observations(0.5, WILLOW_M, timeline="second"),
    ]
    assert count_birds(run_census(*bouts)) == 1


@pytest.mark.parametrize(
    "overrides",
    [
        {"replacement_count": 1, "sharing_probability": 0},
        {"repertoire_size": 18, "theme_switch_probability": 1},
        {"duty_cycle_s": (60, 300), "false_fraction": 0.1, "echo_fraction": 0.05},
        {"duty_cycle_s": (600, 1200), "has_clock": False},
    ],
)
def test_a_simulated_season_is_counted_and_its_songs_are_assigned(overrides):
    season = simulate_season(Regime(resident_count=5, **overrides), seed=1)
    census = estimate_site_census(season.songs, season.theme_groups)
    (population,) = census.populations
    assert population.least <= season.bird_count <= population.most <= population.least + 2
    assert len(population.individuals) == season.bird_count
    for individual in population.individuals:
        birds = season.bird[census.individual == individual]
        assert np.bincount(birds + 1).max() > 0.9 * len(birds)


def test_the_result_does_not_depend_on_the_order_of_songs_or_on_the_theme_codes():
    season = simulate_season(Regime(day_count=3), seed=2)
    rng = np.random.default_rng(1)
    songs = replace(season.songs, start_s=season.songs.start_s.round())  # with ties
    order = rng.permutation(len(songs))
    codes = rng.permutation(len(season.theme_groups))
    shuffled = replace(songs.select_rows(order), theme=np.append(codes, -1)[songs.theme[order]])
    expected = estimate_site_census(songs, season.theme_groups)
    actual = estimate_site_census(shuffled, codes[season.theme_groups[np.argsort(codes)]])
    assert np.array_equal(actual.individual, expected.individual[order])
    assert np.array_equal(actual.probability, expected.probability[order])
    assert (actual.populations, actual.separated_pairs) == (expected.populations, expected.separated_pairs)


@pytest.mark.parametrize("seed", range(40))
def test_any_songs_give_a_consistent_result(seed):
    rng = np.random.default_rng(seed)

    def choose_value(*values):
        return values[rng.integers(min(len(values), 1 + seed % 7))]

    songs = [
        make_observation(
            choose_value(0, 1, 400, 1e9) * rng.random(),
            choose_value(FENCE_M, WILLOW_M, None, (5, 3), (1e9, -1e9)),
            choose_value(None, "a", "b"),
            species=choose_value(None, None, "wren", "sparrow"),
            error_m=choose_value(0, 0.4, 30, 1e9),
            timeline=choose_value("", "", "", "boot"),
        )
        for _ in range(rng.integers(1, 40))
    ]
    census = run_census(songs)
    located = {
        index for index, song in zip(census.individual.tolist(), songs, strict=True) if song.x is not None
    }
    listed = sorted(index for population in census.populations for index in population.individuals)
    assert listed == sorted(located - {-1}) == list(range(census.individual.max() + 1))
    assert all(
        population.least <= len(population.individuals) <= population.most
        for population in census.populations
    )
    assert ((census.probability >= 0) & (census.probability <= 1)).all()
