"""Every stored format of every release opens with all of its content."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
import soundfile

import station
from station.config.loader import load_config
from station.config.schema import Config
from station.core.constants import SAMPLE_RATE_HZ
from station.daemon.status_file import read_status_file
from station.identification.library import Library
from station.results.dataset import EventDataset
from station.storage.clip_store import ClipStore
from station.storage.event_store import EventStore
from station.storage.recording_index import RecordingIndex
from station_tools.reporting.scoring import score_sample
from station_tools.synthesis.theme import Buzz, read_theme
from support.commands import REPOSITORY_ROOT, run_station, run_tools
from support.events import read_csv, read_stored
from support.scenes import PERCHES_M, compute_position_error_m, generate_song, write_audio

THEMES = ["theme 0", "theme 1", "ñandubay"]
RELEASED_DIRECTORY = REPOSITORY_ROOT / "tests/released"


@pytest.fixture(params=sorted(path.name for path in RELEASED_DIRECTORY.iterdir() if path.is_dir()))
def release(request, tmp_path):
    return shutil.copytree(RELEASED_DIRECTORY / request.param, tmp_path / "release")


def select_release(name):
    """Return a mark that limits a test to the files of one release."""
    return pytest.mark.parametrize("release", [name], indirect=True)


def read_records(directory):
    with closing(sqlite3.connect(directory / "songs.sqlite")) as database:
        query = "SELECT number, kind, sent, event, packed FROM records LEFT JOIN features USING (number)"
        return database.execute(query).fetchall()


def test_the_config_loads(release):
    config = load_config(release / "config.yaml", require_array=True)
    assert (config.station.id, config.array.origin.latitude) == ("pereyra-1", -34.84)


@select_release("3421b8f")
def test_store_and_corrections_export_the_same_rows(release):
    run_station("export", release / "store", "--out", release / "new.csv")
    expected = read_csv(release / "songs.csv")
    actual = [{column: row[column] for column in expected[0]} for row in read_csv(release / "new.csv")]
    # The release numbered birds anew in each census; now they have the numbers that the station published.
    published = [event["individual"] for event in read_stored(release / "store")]
    assert actual[0] == expected[0]
    assert (
        actual[1:] == [row | {"individual": name} for row, name in zip(expected, published, strict=True)][1:]
    )
    assert [row["theme"] for row in actual] == THEMES
    assert actual[0]["individual"] == "Señor Azul"
    assert list(read_csv(release / "new.csv")[0])[: len(expected[0])] == list(expected[0])


@select_release("3421b8f")
@pytest.mark.parametrize("name", ["store", "songs.jsonl", "archive", "collector"])
def test_events_stored_without_a_confidence_are_complete(release, name):
    events = list(station.read_events(release / name))
    assert [(type(event), event.confidence) for event in events] == [(station.SongEvent, None)] * 3


@select_release("3421b8f")
def test_a_snapshot_without_a_sensitivity_is_reported(release):
    run_tools("report", release / "store", "--out", release / "report.html")
    page = (release / "report.html").read_text()
    assert "1000.0 to 10000.0 Hz" in page
    assert "sensitivity" not in page
    assert "convolutional" not in page


@pytest.mark.parametrize("name", ["store", "collector"])
def test_opening_a_store_for_writing_preserves_every_record(release, name):
    expected = read_records(release / name)
    EventStore(release / name, writing=True).close()
    assert read_records(release / name) == expected
    assert sum(kind == "song" for _, kind, *_ in expected) == 3


def test_features_and_evidence_are_reprocessed(release):
    events = run_station("reprocess", release / "store", "--config", release / "config.yaml")
    assert [event["theme"]["name"] for event in events] == THEMES
    assert max(map(compute_position_error_m, events, PERCHES_M)) < 0.2


@select_release("3421b8f")
def test_every_clip_is_decoded(release):
    with closing(ClipStore(release / "store")) as clips:
        durations_s = {
            kind: [round(len(clips.read_clip(key)) / SAMPLE_RATE_HZ) for key in clips.list_shuffled_ids(kind)]
            for kind in ("song", "minute")
        }
    assert durations_s == {"song": [2, 2, 2], "minute": [60]}


@select_release("3421b8f")
def test_library_and_classifier_identify_new_renditions(release):
    paths = [write_audio(release / f"{index}.wav", generate_song(index, 5)) for index in range(3)]
    results = run_station("identify", "--library", release / "store/library", *paths)
    assert [result["theme"]["name"] for result in results] == THEMES
    assert results[0]["species"]["name"] == "Zonotrichia capensis"
    results = run_station("identify", "--classifier", release / "themes.tflite", *paths[:2])
    assert [result["theme"]["nearest"] for result in results] == THEMES[:2]


def test_a_library_is_migrated_only_by_a_change_and_keeps_its_ids_and_former_names(release):
    path = release / "store/library/library.sqlite"
    content = path.read_bytes()
    expected = [event.theme for event in station.read_events(release / "store")]
    assert path.read_bytes() == content
    with Library(path.parent) as library:
        library.rename_entry(library.find_entry("theme", "theme 0"), "theme-1")
    actual = [event.theme for event in station.read_events(release / "store")]
    assert [theme.name for theme in actual] == ["theme-1", *THEMES[1:]]
    assert [theme.id for theme in actual] == [theme.id for theme in expected]
    assert len({theme.id for theme in actual}) == 3


@pytest.mark.parametrize("name", ["songs.jsonl", "archive", "collector"])
def test_events_give_the_same_census(release, name):
    with station.open_library(release / "store/library") as library:
        birds = station.count_individuals(station.read_events(release / name, library=library))
    assert [list(bird.themes) for bird in birds] == [[theme] for theme in THEMES]


@select_release("3421b8f")
def test_the_theme_file_synthesizes_its_theme(release):
    run_tools("synthesize", release / "theme.yaml", "--out", release / "song.wav")
    (result,) = run_station("identify", "--library", release / "store/library", release / "song.wav")
    assert result["theme"]["name"] == "theme 0"
    assert soundfile.info(release / "song.wav").duration == pytest.approx(
        len(generate_song(0)) / SAMPLE_RATE_HZ, abs=0.3
    )


@select_release("3421b8f")
def test_the_validation_sample_gives_the_same_scores(release):
    scores = run_tools("validate", release / "store", release / "sample")
    assert [(score["right"], score["of"]) for score in scores] == [(3, 3), (3, 4), (1, 1)]
    assert json.loads((release / "sample/key.json").read_text())["format"] == 1


@select_release("0.2.0")
def test_store_census_and_correction_log_export_the_same_rows(release):
    expected = read_csv(release / "songs.csv")
    run_station("export", release / "store", "--out", release / "songs.csv")  # recognized by its manifest
    actual = read_csv(release / "songs.csv")
    assert [{column: row[column] for column in expected[0]} for row in actual] == expected
    assert [(row["individual"], row["theme"], row["species"]) for row in actual] == [
        ("Señor Azul", "theme 0", ""),
        ("bird-2", "theme 1", "Zonotrichia capensis"),
        ("bird-3", "ñandubay", ""),
    ]
    results = EventDataset(release / "store", Config()).results
    assert (len(results.list_corrections()), bool(results.read_census())) == (3, True)


@select_release("0.2.0")
@pytest.mark.parametrize("name", ["store", "songs.jsonl", "archive", "collector", "recordings"])
def test_events_keep_their_confidence_and_position(release, name):
    events = list(station.read_events(release / name))
    assert [(type(event), event.confidence > 0.9) for event in events] == [(station.SongEvent, True)] * 3
    assert max(map(compute_position_error_m, (event.to_dict() for event in events), PERCHES_M)) < 0.2
    assert (events[0].individual == "Señor Azul") == (name in ("store", "songs.jsonl"))


@select_release("0.2.0")
def test_the_recording_index_lists_the_songs_of_its_recording(release):
    songs = read_stored(release / "recordings")
    with EventStore(release / "recordings") as store:
        entry = RecordingIndex(store).find_entry(songs[0]["source"])
    assert (entry.song_ids, bool(entry.settings_digest)) == ([song["id"] for song in songs], True)


@select_release("0.2.0")
def test_status_buzz_and_page_labels_are_read(release):
    assert read_status_file(release / "store")[0].station == "pereyra-1"
    expected_buzz = Buzz(rate_hz=250, depth_hz=(550, 300), amplitude_depth=0.2, noise=0.2)
    assert read_theme(release / "theme.yaml").syllables[0].buzz == expected_buzz
    scores = score_sample(EventDataset(release / "store", Config()), release / "sample")
    assert [(score["right"], score["of"]) for score in scores] == [(3, 3), (0, 0), (1, 1)]
