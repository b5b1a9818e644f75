"""The `station-tools train` commands, and the use of their models by the station."""

import json

import numpy as np

from station.core.constants import SAMPLE_RATE_HZ
from station.identification.encoder import DEFAULT_ENCODER_PATH
from station.identification.species_encoder import DEFAULT_SPECIES_ENCODER_PATH
from station.inference.model_card import read_weights
from support.commands import run_command, run_expecting_error, run_station, run_tools
from support.scenes import (
    PERCHES_M,
    SURVEYED_ARRAY,
    compute_position_error_m,
    generate_song,
    record_scene,
    write_audio,
    write_config,
)

KITE_ARRAY_M = [[0, 9, 1], [-6, 0, 2], [0, -5, 1], [7, 0, 3]]
STATION_WITHOUT_TRAINING_PACKAGES = """
import sys
sys.modules.update(tensorflow=None, keras=None, scipy=None)
import station.cli.main
station.cli.main.main()
"""


def write_training_songs(directory, theme_numbers_by_name):
    """Write a subdirectory per name, with a different rendition for each of its theme numbers."""
    training_directory = directory / "training"
    for name, theme_numbers in theme_numbers_by_name.items():
        for index, theme_number in enumerate(theme_numbers):
            audio = record_scene(
                [(0.3, generate_song(theme_number, index), (8, 0, 2))], 3, [[0, 0, 1]], index
            )
            write_audio(training_directory / name / f"{index}.wav", audio)
    return training_directory


def test_a_localizer_works_on_its_array_and_is_rejected_on_another(tmp_path, recording):
    models = {"localizer": "kite.tflite"}
    config = write_config(tmp_path, SURVEYED_ARRAY | {"microphones": KITE_ARRAY_M}, models=models)
    options = ["--config", config, "--out", tmp_path / "kite.tflite", "--epochs", 3, "--folds", 2]
    folds = run_tools("train", "localizer", *options)
    assert [fold["fold"] for fold in folds] == [1, 2]
    assert max(fold["median_m"] for fold in folds) < 1

    audio = record_scene([(1, generate_song(0), PERCHES_M[0])], 4, KITE_ARRAY_M)
    (event,) = run_station("analyze", write_audio(tmp_path / "kite.wav", audio), "--config", config)
    assert compute_position_error_m(event, PERCHES_M[0]) < 0.1

    config = write_config(tmp_path, models=models)
    assert "another array" in run_expecting_error("station", "analyze", recording, "--config", config)


def test_a_classifier_identifies_its_themes_and_defers_to_the_library(tmp_path, recording, config, library):
    directory = write_training_songs(tmp_path, {"one": [1, 1, 1], "two": [2], "five": [5]})
    model_path = tmp_path / "themes.tflite"
    records = run_tools("train", "themes", directory, "--out", model_path, "--steps", 30)
    confusion = {record["theme"]: record["named_as"] for record in records}
    assert confusion == {"five": {}, "one": {"one": 1}, "two": {}}
    assert model_path.stat().st_size < 1e6

    def identify_themes(*options):
        events = run_station("analyze", recording, "--config", config, *options)
        return [event["theme"]["name"] for event in events]

    assert identify_themes("--classifier", model_path) == [None, "one", "two"]
    write_config(tmp_path, models={"classifier": "themes.tflite"})
    assert identify_themes("--library", library) == ["theme 0", "one", "two"]

    # Inference needs no training package, and accepts an input of any duration.
    waveforms = [generate_song(5, 9), np.zeros(9), np.tile(generate_song(2), 5)]
    paths = [write_audio(tmp_path / f"{index}.wav", waveform) for index, waveform in enumerate(waveforms)]
    process = run_command(
        "python", "-c", STATION_WITHOUT_TRAINING_PACKAGES, "identify", "--classifier", model_path, *paths
    )
    assert (process.returncode, process.stderr) == (0, "")
    names = [json.loads(line)["theme"]["name"] for line in process.stdout.splitlines()]
    assert len(names) == len(paths)
    assert names[:2] == ["five", None]

    message = run_expecting_error("station", "identify", "--classifier", DEFAULT_ENCODER_PATH, *paths)
    assert "where a themes model is needed" in message


def test_two_directories_of_the_same_theme_cause_a_warning(tmp_path):
    directory = write_training_songs(tmp_path, {"a": [1], "b": [1], "c": [2]})
    process = run_command(
        "station-tools", "train", "themes", directory, "--out", tmp_path / "m.tflite", "--steps", 1
    )
    assert process.returncode == 0
    (warning,) = (line for line in process.stderr.splitlines() if "near-duplicates" in line)
    assert warning.startswith("'a' and 'b'")


def test_a_fine_tuned_encoder_works_with_an_existing_library(tmp_path, library):
    directory = write_training_songs(tmp_path, {"a": [3, 3], "b": [4]})
    model_path = tmp_path / "fine_tuned.tflite"
    (card,) = run_tools("train", "encoder", directory, "--out", model_path, "--steps", 10)
    assert card["real_themes"] == 2
    assert card["picked_right"] > 0.6
    assert not np.array_equal(read_weights(model_path)[0], read_weights(DEFAULT_ENCODER_PATH)[0])

    config = write_config(tmp_path, models={"encoder": model_path.name})
    song_path = write_audio(tmp_path / "a.wav", generate_song(1, 4))
    (record,) = run_station("identify", "--config", config, "--library", library, song_path)
    assert record["theme"]["name"] == "theme 1"


def test_a_fine_tuned_species_encoder_works_with_an_existing_library(tmp_path):
    directory = write_training_songs(tmp_path, {"a": [3, 3], "b": [4]})
    options = ("--library", tmp_path / "library")
    run_station("enroll", *options, "--species", directory)
    model_path = tmp_path / "species.tflite"
    (card,) = run_tools("train", "encoder", "--species", directory, "--out", model_path, "--steps", 10)
    assert (card["real_species"], card["fine_tuned"]) == (2, True)
    weight_pairs = zip(read_weights(model_path), read_weights(DEFAULT_SPECIES_ENCODER_PATH), strict=True)
    is_unchanged = [np.array_equal(*pair) for pair in weight_pairs]
    assert is_unchanged[:4] == [True, True, True, False]  # only the head changes

    config = write_config(tmp_path, models={"species_encoder": model_path.name})
    song_path = write_audio(tmp_path / "b.wav", generate_song(4, 9))
    (record,) = run_station("identify", "--config", config, *options, song_path)
    assert record["species"]["name"] == "b"


def test_fine_tuning_teaches_the_detector_that_a_sound_is_no_bird(tmp_path, config):
    def list_confidences(**models):
        write_config(tmp_path, detect={"sensitivity": 0.9}, models=models)
        events = run_station("analyze", recording, "--config", config)
        return {round(event["start_s"]): event["confidence"] for event in events}

    beep = np.sin(2 * np.pi * 3000 * np.arange(SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ)
    beep *= np.hanning(len(beep)) ** 0.2
    sources = [(4, 0.05 * beep, PERCHES_M[0]), (8, 0.5 * generate_song(0), PERCHES_M[1])]
    recording = write_audio(tmp_path / "field.wav", record_scene(sources, 11))
    write_audio(tmp_path / "sounds/other/beep.wav", 0.5 * beep)
    options = ["--out", tmp_path / "tuned.tflite", "--steps", 30]
    (card,) = run_tools("train", "detector", tmp_path / "sounds", *options)
    assert card["fine_tuned"]
    shipped_confidences = list_confidences()
    confidences = list_confidences(detector="tuned.tflite")
    assert confidences.get(4, 0) < 0.5 < shipped_confidences[4]
    assert confidences[8] > 0.9
