"""Library operations, and the embedding cache."""

import sqlite3

import numpy as np
import pytest

from station.core.errors import InputError
from station.identification.embedding_cache import EmbeddingCache
from station.identification.library import EntryStatus, Library, normalize_name
from station.identification.library_format import encode_example


def generate_waveform(seed):
    return np.random.default_rng(seed).uniform(-0.1, 0.1, 500)


def get_example_counts(library):
    return {entry.name: len(entry.example_ids) for entry in library.list_entries()}


@pytest.fixture
def library():
    with Library(None) as library:
        library.enroll_examples("theme", [("fence", generate_waveform(0)), ("willow", generate_waveform(1))])
        yield library


def test_the_context_manager_closes_the_database():
    with Library(None) as library:
        assert library.list_entries() == []
    with pytest.raises(sqlite3.ProgrammingError, match="closed database"):
        library.list_entries()


def test_a_missing_library_is_not_created_by_default(tmp_path):
    with pytest.raises(InputError, match="no library here"):
        Library(tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_example_is_stored_peak_normalized_in_16_bits(library):
    waveform = generate_waveform(0)
    (example_id,) = library.find_entry("theme", "fence").example_ids
    expected = waveform / np.abs(waveform).max() * 32_000 / 32_768
    np.testing.assert_allclose(library.read_example(example_id), expected, atol=2**-15)


def test_an_example_is_stored_once_regardless_of_gain(library):
    library.enroll_examples("theme", [("fence", 2 * generate_waveform(0)), ("willow", generate_waveform(2))])
    assert get_example_counts(library) == {"fence": 1, "willow": 2}


def test_enrolment_is_atomic(library):
    with pytest.raises(InputError, match="printable characters"):
        library.enroll_examples("theme", [("new", generate_waveform(2)), (" ", generate_waveform(3))])
    assert get_example_counts(library) == {"fence": 1, "willow": 1}
    assert library.get_revision() == 1


def test_themes_and_species_have_separate_names(library):
    library.enroll_examples("species", [("fence", generate_waveform(2))])
    assert library.find_entry("species", "fence").id != library.find_entry("theme", "fence").id


def test_a_misspelt_name_gets_a_suggestion(library):
    with pytest.raises(InputError, match="did you mean 'willow'"):
        library.find_entry("theme", "wilow")


def test_theme_numbers_skip_reserved_current_and_former_names(library):
    library.reserve_theme_numbers(4)
    library.rename_entry(library.find_entry("theme", "fence"), "theme-5")
    library.rename_entry(library.find_entry("theme", "theme-5"), "theme-6")
    assert library.create_theme(generate_waveform(2), max_unconfirmed_count=1) == "theme-7"
    assert library.get_last_theme_number() == 7


def test_the_oldest_unconfirmed_themes_are_deleted(library):
    library.create_theme(generate_waveform(2), max_unconfirmed_count=2)
    library.confirm_theme(library.find_entry("theme", "theme-1"), None)
    for seed in (3, 4, 5):
        library.create_theme(generate_waveform(seed), max_unconfirmed_count=2)
    entries = library.list_entries()
    assert [entry.name for entry in entries] == ["fence", "willow", "theme-1", "theme-3", "theme-4"]
    assert [entry.status.value for entry in entries[1:4]] == ["enrolled", "learned", "heard once"]


def test_confirmation_does_not_change_a_theme_that_was_renamed_meanwhile(library):
    theme = library.find_entry("theme", library.create_theme(generate_waveform(2), max_unconfirmed_count=1))
    library.rename_entry(theme, "gate")
    library.confirm_theme(theme, generate_waveform(3))
    assert library.find_entry("theme", "gate").status is EntryStatus.ENROLLED
    assert get_example_counts(library)["gate"] == 1


def test_renaming_to_an_existing_name_changes_nothing(library):
    with pytest.raises(InputError, match="'willow' is taken"):
        library.rename_entry(library.find_entry("theme", "fence"), "willow")
    assert list(get_example_counts(library)) == ["fence", "willow"]
    assert library.get_revision() == 1


def test_merging_into_a_removed_entry_changes_nothing(library):
    fence, willow = library.list_entries()
    library.remove_entries([willow])
    with pytest.raises(InputError, match="'willow' has just been removed"):
        library.merge_entries([fence], willow)
    assert library.list_entries() == [fence]


def test_the_digest_depends_only_on_the_content(library):
    with Library(None) as copy:
        copy.enroll_examples("theme", [("fence", generate_waveform(0))])
        assert copy.compute_digest() != library.compute_digest()
        copy.restore_example("theme", "willow", "enrolled", *encode_example(generate_waveform(1)))
        assert copy.compute_digest() == library.compute_digest()


def test_a_corrupt_status_and_example_are_tolerated(library):
    library.restore_example("theme", "gate", "enr0lled", "digest", b"not FLAC")
    entry = library.find_entry("theme", "gate")
    assert entry.status == "enr0lled"
    assert not library.read_example(entry.example_ids[0]).any()
    assert library.damaged_example_ids == set(entry.example_ids)


def test_names_are_normalized_to_nfc_with_single_spaces():
    assert normalize_name(" n\u0303andu\u0301 \t 2 ") == "ñandú 2"


def create_cache(library, cache_key, embedding):
    return EmbeddingCache(
        library, cache_key=cache_key, compute_embedding=lambda _: embedding, is_valid=bytes.isalpha
    )


def test_embeddings_are_written_on_request_without_a_new_revision(library):
    cache = create_cache(library, "key", b"first")
    assert cache.get_embedding(1) == b"first"
    assert library.read_embedding(1, "key") is None
    cache.save_embeddings()
    assert create_cache(library, "key", b"second").get_embedding(1) == b"first"
    assert create_cache(library, "other key", b"second").get_embedding(1) == b"second"
    assert library.get_revision() == 1


def test_an_invalid_embedding_is_recomputed(library):
    library.write_embeddings("key", {1: b"\0"})
    assert create_cache(library, "key", b"valid").get_embedding(1) == b"valid"
