"""The commands `station enroll`, `station identify` and `station library`."""

import json
import random
import sqlite3
import subprocess
import time
from contextlib import closing

import numpy as np
from PIL import Image

from station.config.schema import Config
from station.core.constants import SAMPLE_RATE_HZ
from station.identification.identifier import SongIdentifier
from station.identification.library import LIBRARY_FILENAME, Library
from station_tools.synthesis.propagation import generate_background_noise
from support.commands import BIN_DIRECTORY, run_expecting_error, run_station
from support.events import make_event, write_store
from support.scenes import generate_song, write_audio, write_config
from support.songs import simulate_distant_recording


def write_songs(directory, *theme_numbers):
    return [
        write_audio(directory / f"{seed}.wav", simulate_distant_recording(generate_song(number, seed), seed))
        for seed, number in enumerate(theme_numbers, 1)
    ]


def get_theme_names(records):
    return [record["theme"] and record["theme"]["name"] for record in records]


def list_entries(library):
    return {record["name"]: record for record in run_station("library", "list", "--library", library)}


def test_identify_accepts_any_sample_rate_channel_count_and_length(tmp_path, library):
    waveform = simulate_distant_recording(generate_song(1, 2))[::2]
    paths = [
        write_audio(tmp_path / "a.flac", np.stack([0 * waveform, waveform]), SAMPLE_RATE_HZ // 2),
        write_audio(tmp_path / "b.wav", np.zeros(3)),
    ]
    records = run_station("identify", "--library", library, *paths)
    assert [record["file"] for record in records] == list(map(str, paths))
    assert get_theme_names(records) == ["theme 1", None]


def test_learning_adds_unknown_themes_and_does_not_change_enrolled_ones(tmp_path, library):
    noise = generate_background_noise(1, 2 * SAMPLE_RATE_HZ, np.random.default_rng(1), level=0.1)
    paths = [*write_songs(tmp_path, 7, 0, 8, 7, 0), write_audio(tmp_path / "noise.wav", noise)]
    records = run_station("identify", "--library", library, "--learn", *paths)
    assert get_theme_names(records) == ["theme-1", "theme 0", "theme-2", "theme-1", "theme 0", None]
    assert [record["theme"]["new"] for record in records] == [True, False, True, False, False, False]
    assert records[0]["library_revision"] < records[-1]["library_revision"]
    entries = list_entries(library)
    assert [entry["status"] for entry in entries.values()] == [
        "enrolled",
        "enrolled",
        "learned",
        "heard once",
    ]
    assert entries["theme 0"]["examples"] == 1


def test_near_duplicates_are_listed_then_merged_renamed_drawn_and_removed(tmp_path, library):
    options = ("--library", library)
    run_station("enroll", *options, "--name", "<b>again</b>", *write_songs(tmp_path, 0))
    assert [entry["twin"] for entry in list_entries(library).values()] == ["<b>again</b>", None, "theme 0"]
    assert "merge the two" in run_expecting_error(
        "station", "library", "rename", "theme 0", "theme 1", *options
    )

    run_station("library", "merge", "<b>again</b>", "--into", "theme 0", *options)
    run_station("library", "rename", "theme 0", "ñandú", *options)
    assert {name: entry["examples"] for name, entry in list_entries(library).items()} == {
        "ñandú": 2,
        "theme 1": 1,
    }

    run_station("library", "sheet", "--out", tmp_path / "sheet.png", *options)
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.width == 750

    error = run_expecting_error("station", "library", "remove", "ñandú", "theme1", *options)
    assert "did you mean 'theme 1'" in error
    run_station("library", "remove", "theme 1", *options)
    assert {name: entry["examples"] for name, entry in list_entries(library).items()} == {"ñandú": 2}


def test_an_edit_by_another_process_applies_to_the_next_song(library):
    with Library(library) as opened_library:
        identifier = SongIdentifier(Config(), opened_library)
        run_station("library", "rename", "theme 0", "fence", "--library", library)
        assert identifier.identify_song(generate_song(0, 1)).theme.name == "fence"
        run_station("library", "remove", "fence", "theme 1", "--library", library)
        assert identifier.identify_song(generate_song(0, 1)).theme is None


def test_sigkill_during_learning_leaves_the_library_consistent(tmp_path, library):
    rng = random.Random(1)
    reported_names = set()
    for attempt in range(6):
        paths = [
            write_audio(tmp_path / f"{index}.wav", generate_song(100 + 8 * attempt + index))
            for index in range(8)
        ]
        command = [BIN_DIRECTORY / "station", "identify", "--learn", "--library", library, *paths]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            reported_names.add(json.loads(process.stdout.readline())["theme"]["name"])
            time.sleep(rng.uniform(0, 0.1))
            process.kill()
        assert reported_names <= list_entries(library).keys()
    with closing(sqlite3.connect(library / LIBRARY_FILENAME)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_embeddings_are_recomputed_for_another_band(tmp_path, library):
    config = write_config(tmp_path, detect={"band_hz": [2000, 9000]})
    records = run_station("identify", "--config", config, "--library", library, *write_songs(tmp_path, 1))
    assert get_theme_names(records) == ["theme 1"]


def test_a_failed_enrolment_adds_nothing(tmp_path, library):
    paths = [*write_songs(tmp_path, 5), write_audio(tmp_path / "silent.wav", np.zeros(SAMPLE_RATE_HZ))]
    assert "only silence" in run_expecting_error(
        "station", "enroll", "--library", library, "--name", "x", *paths
    )
    assert list(list_entries(library)) == ["theme 0", "theme 1"]


def test_a_library_from_a_newer_release_is_rejected(library):
    with closing(sqlite3.connect(library / LIBRARY_FILENAME)) as database:
        database.execute("PRAGMA user_version = 99")
    assert "newer Chingolo" in run_expecting_error("station", "library", "list", "--library", library)


def test_a_stored_song_is_enrolled_by_a_prefix_and_one_example_is_removed(tmp_path):
    events = [make_event(10 * index, None, id=f"{index}abcdef") for index in range(3)]
    store = write_store(tmp_path / "store", events, clips=2)
    options = ("--library", store / "library")
    assert run_station("enroll", "--store", store, "--name", "4a", "0abc", "1abc") == [
        {"theme": "4a", "files": 2}
    ]
    assert "has no stored clip" in run_expecting_error(
        "station", "enroll", "--store", store, "--name", "4a", "2abc"
    )
    run_station("library", "remove", "4a", "--example", 2, *options)
    results = run_station("identify", *options, *write_songs(tmp_path, 0, 1))
    assert [result["theme"]["name"] for result in results] == ["4a", None]


def test_the_annotated_selections_of_a_raven_table_are_enrolled(tmp_path, recording, config):
    events = run_station("analyze", recording, "--config", config)
    rows = [
        f"{number}\t{event['start_s']}\t{event['end_s']}\t{name}\n"
        for number, (event, name) in enumerate(zip(events, ["4a", "", "ñ"], strict=True), 1)
    ]
    table = tmp_path / "field.Table.1.selections.txt"
    table.write_text("".join(["Selection\tBegin Time (s)\tEnd Time (s)\tAnnotation\n", *rows]))
    options = ("--library", tmp_path / "library", "--config", config)
    run_station("enroll", recording, "--selections", table, *options)
    results = run_station("identify", *options, *write_songs(tmp_path, 0, 1, 2))
    assert [result["theme"]["name"] for result in results] == ["4a", None, "ñ"]
