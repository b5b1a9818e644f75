"""Reclustering a store: which themes keep their ids, and what is written."""

import json
import shutil

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

import station
from station.cli.results import reprocess_dataset
from station.config.schema import Config
from station.core.constants import SAMPLE_RATE_HZ
from station.core.errors import InputError
from station.identification.library import EntryStatus, Library
from station.identification.library_format import encode_example
from station.results.dataset import EventDataset
from station.results.recluster import find_predecessors, recluster_library
from support.songs import synthesize_random_sweeps

THEME_SEEDS = [0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 3]


@pytest.fixture(scope="module")
def original_store(tmp_path_factory):
    """theme-1 lumps the seeds 0 and 1, theme-2 is seed 2, and seed 3 is enrolled."""
    directory = tmp_path_factory.mktemp("recluster")
    songs = [synthesize_random_sweeps(seed, noise_seed=index) for index, seed in enumerate(THEME_SEEDS)]
    soundfile.write(directory / "songs.wav", np.concatenate(songs), SAMPLE_RATE_HZ)
    duration_s = len(songs[0]) / SAMPLE_RATE_HZ
    rows = [f"{index * duration_s},{(index + 1) * duration_s}\n" for index in range(len(songs))]
    (directory / "songs.csv").write_text("start_s,end_s\n" + "".join(rows))
    with Library(directory / "store/library", create=True) as library:
        for seed in (0, 2):
            library.create_theme(synthesize_random_sweeps(seed, noise_seed=50), max_unconfirmed_count=50)
        library.confirm_theme(library.list_entries()[0], synthesize_random_sweeps(1, noise_seed=50))
        library.enroll_examples("theme", [("fence", synthesize_random_sweeps(3, noise_seed=50))])
    list(
        station.analyze_recording(
            directory / "songs.wav", selections=directory / "songs.csv", store=directory / "store"
        )
    )
    return directory / "store"


@pytest.fixture
def store(original_store, tmp_path):
    return shutil.copytree(original_store, tmp_path / "store")


def run_recluster(store, *options):
    result = CliRunner().invoke(
        reprocess_dataset, [str(store), "--recluster", *options], catch_exceptions=False
    )
    return [json.loads(line)["theme"]["name"] for line in result.stdout.splitlines()]


def read_names(store):
    return [event.theme.name for event in station.read_events(store)]


def list_entries(store):
    with Library(store / "library") as library:
        return {entry.name: entry for entry in library.list_entries()}


def test_a_lumped_theme_is_split_and_only_save_changes_the_store(store):
    old_names = ["theme-1"] * 7 + ["theme-2"] * 2 + ["fence"] * 2
    expected = ["theme-1"] * 4 + ["theme-3"] * 3 + old_names[7:]
    old_entries = list_entries(store)
    assert run_recluster(store) == expected
    assert read_names(store) == old_names
    assert list_entries(store) == old_entries

    for _ in range(2):
        run_recluster(store, "--save")
        entries = list_entries(store)
        assert read_names(store) == expected
        assert entries["fence"] == old_entries["fence"]
        assert all(entries[name].uid == entry.uid for name, entry in old_entries.items())


def test_a_run_that_saved_only_the_library_is_completed_by_the_next(store):
    recluster_library(EventDataset(store, Config()), save=True).close()
    run_recluster(store, "--save")
    assert list_entries(store).keys() == {"theme-1", "theme-2", "theme-3", "fence"}


def test_without_clips_the_old_examples_are_reassigned(store):
    for path in store.glob("clips.sqlite*"):
        path.unlink()
    assert run_recluster(store)[:7] == ["theme-1"] * 4 + ["theme-3"] * 3


def test_one_site_cannot_be_reclustered_alone(store):
    with pytest.raises(InputError, match="without --only"):
        recluster_library(EventDataset(store, Config(), only="meadow"), save=False)


def test_an_old_theme_goes_to_one_cluster_that_has_half_its_songs():
    old_names = dict(zip("abcdefghij", "xxxyzzwwww", strict=True))
    clusters = [["d", "a", "b", "g"], ["e", "c", "h"], ["f", "i"]]
    assert find_predecessors(clusters, old_names) == [["x", "y"], ["z"], []]


def test_merged_and_removed_names_are_not_reused_and_an_edit_meanwhile_is_refused(store):
    entries = list_entries(store)
    example = encode_example(synthesize_random_sweeps(0))
    with Library(store / "library") as library:
        with pytest.raises(InputError, match="edited meanwhile"):
            library.replace_learned_themes([], [entries["fence"]])
        library.replace_learned_themes([([entries["theme-1"], entries["theme-2"]], [example])], [])
    assert read_names(store) == ["theme-1"] * 9 + ["fence"] * 2
    with Library(store / "library") as library:
        library.replace_learned_themes([([], [example])], [entries["theme-1"]])
    statuses = {name: entry.status for name, entry in list_entries(store).items()}
    assert statuses == {"fence": EntryStatus.ENROLLED, "theme-3": EntryStatus.LEARNED}
