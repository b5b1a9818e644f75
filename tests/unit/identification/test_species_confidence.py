"""The confidence in a bird's species, from its songs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from station.identification.species_confidence import SpeciesConfidenceParameters, compute_species_confidence

SONGS = st.lists(st.tuples(st.sampled_from(["wren", "robin", None]), st.floats(0, 1)), max_size=30)


def test_one_song_gives_its_own_score_and_none_gives_zero():
    assert compute_species_confidence("wren", [("wren", 0.8)]) == pytest.approx(0.8)
    assert compute_species_confidence("wren", [("robin", 0.8)]) == pytest.approx(0.2)
    assert compute_species_confidence("wren", []) == 0


def test_repeats_of_a_doubtful_song_never_give_certainty():
    confidences = [
        compute_species_confidence("wren", [("wren", 0.7)] * count) for count in (1, 3, 10, 10_000)
    ]
    assert confidences == sorted(set(confidences))
    assert confidences[-1] < 0.85


@pytest.mark.parametrize(("correlation", "expected"), [(0, 64 / 65), (0.5, 8 / 9), (1, 4 / 5)])
def test_the_correlation_sets_the_effective_song_count(correlation, expected):
    parameters = SpeciesConfidenceParameters(song_correlation=correlation)
    confidence = compute_species_confidence("wren", [("wren", 0.8)] * 3, parameters=parameters)
    assert confidence == pytest.approx(expected)


def test_one_named_song_among_many_unnamed_is_doubtful():
    assert compute_species_confidence("wren", [("wren", 1.0)] + [(None, 0.1)] * 50) < 0.2


def test_faint_songs_count_less_against_a_species_than_songs_of_another():
    clear_songs = [("wren", 0.95)] * 10
    assert compute_species_confidence("wren", clear_songs + [(None, 0.01)] * 10) > 0.75
    assert compute_species_confidence("wren", clear_songs + [("robin", 0.95)] * 10) == pytest.approx(0.5)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(SONGS)
def test_rival_confidences_sum_to_at_most_one_in_any_order(songs):
    confidence = compute_species_confidence("wren", songs)
    assert confidence == compute_species_confidence("wren", reversed(songs))
    assert 0 <= confidence <= 1 - compute_species_confidence("robin", songs) + 1e-12
