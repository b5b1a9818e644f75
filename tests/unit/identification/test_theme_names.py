"""Stored songs keep their theme, whatever happens to its name."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from station.core.errors import InputError
from station.identification.library import Library
from station.identification.theme_names import ThemeReference

NAMES = st.sampled_from(["a", "b", "c", "d"])
_seeds = itertools.count()


def generate_waveform():
    return np.random.default_rng(next(_seeds)).uniform(-0.1, 0.1, 50)


def enroll_theme(library, name):
    library.enroll_examples("theme", [(name, generate_waveform())])
    return library.find_entry("theme", name)


def resolve_name(library, reference):
    return library.read_theme_names().resolve_theme(reference).name


@given(
    st.lists(st.tuples(st.sampled_from(["enroll", "rename", "merge", "remove"]), NAMES, NAMES), max_size=25)
)
def test_songs_share_a_name_only_if_they_share_a_theme(operations):
    """A song is heard of every theme after every operation, in events with and without an id."""
    true_themes = {}  # by current name
    songs = []  # [reference, true theme]
    with Library(None) as library:
        for index, (operation, name, other) in enumerate(operations):
            if operation == "enroll":
                enroll_theme(library, name)
                true_themes.setdefault(name, index)
            elif name not in true_themes:
                continue
            elif operation == "rename" and other not in true_themes:
                library.rename_entry(library.find_entry("theme", name), other)
                true_themes[other] = true_themes.pop(name)
            elif operation == "merge" and other in true_themes and other != name:
                library.merge_entries([library.find_entry("theme", name)], library.find_entry("theme", other))
                source = true_themes.pop(name)
                songs = [(song, true_themes[other] if theme == source else theme) for song, theme in songs]
            elif operation == "remove":
                library.remove_entries([library.find_entry("theme", name)])
                del true_themes[name]
            for entry in library.list_entries():
                songs.append((ThemeReference(entry.name, entry.uid), true_themes[entry.name]))
                songs.append(
                    (ThemeReference(entry.name, None, library.get_revision()), true_themes[entry.name])
                )
        names = library.read_theme_names()
    pairs = {(names.resolve_theme(reference).name, theme) for reference, theme in songs}
    assert len(pairs) == len(dict(pairs)) == len({theme for _, theme in pairs})
    assert pairs >= set(true_themes.items())


def test_swapped_names_follow_their_themes():
    with Library(None) as library:
        references = [ThemeReference(name, enroll_theme(library, name).uid) for name in "ab"]
        for old_name, new_name in (("a", "spare"), ("b", "a"), ("spare", "b")):
            library.rename_entry(library.find_entry("theme", old_name), new_name)
        assert [resolve_name(library, reference) for reference in references] == ["b", "a"]


def test_the_name_of_an_expired_theme_can_be_given_to_another():
    with Library(None) as library:
        name = library.create_theme(generate_waveform(), max_unconfirmed_count=1)
        reference = ThemeReference(name, library.find_entry("theme", name).uid)
        library.create_theme(generate_waveform(), max_unconfirmed_count=1)
        assert resolve_name(library, reference) == "theme-1"
        enroll_theme(library, "theme-1")
        assert resolve_name(library, reference) == "theme-1 (removed in revision 3)"


def test_removing_an_example_keeps_the_id_and_never_the_last_example():
    with Library(None) as library:
        enroll_theme(library, "a")
        entry = enroll_theme(library, "a")
        first_id, second_id = entry.example_ids
        library.remove_example(entry, first_id)
        remaining = library.find_entry("theme", "a")
        assert (remaining.uid, remaining.example_ids) == (entry.uid, (second_id,))
        with pytest.raises(InputError, match=f"has no example {first_id}; it has {second_id}"):
            library.remove_example(entry, first_id)
        with pytest.raises(InputError, match="has no other example"):
            library.remove_example(entry, second_id)
