"""The parts of scale.py that read audio or its features."""

from contextlib import closing

import msgspec
import numpy as np
from measure import measure_command

from station.config.schema import Config
from station.core.constants import SAMPLE_RATE_HZ
from station.core.events import SongEvent
from station.identification.features import SongFeatures
from station.storage.clip_store import ClipStore
from station.storage.event_store import EventStore
from station.storage.records import Record
from support.scenes import generate_song, record_three_birds, write_audio, write_config

SCENE_S = 14  # of `record_three_birds`
SONG_STARTS_S = (2, 6, 10)
THEME_COUNT = 20
RENDITION_COUNT = 5
CLIP_COUNT = 200


def write_themes(directory, theme_count):
    """Write a song of each theme in a subdirectory of its own, and return the paths."""
    return [
        write_audio(directory / f"{number}/a.wav", generate_song(number)) for number in range(theme_count)
    ]


def measure_recordings(run):
    """Measure longer recordings, more selections and more files, with a library of 20 themes."""
    scene_count = run.scale(10)
    size = f"{scene_count * SCENE_S} s"
    directory = run.directory
    config_path = write_config(directory)
    write_themes(directory / "songs", THEME_COUNT)
    measure_command("station", "enroll", directory / "songs", "--library", directory / "library")
    options = ["--config", config_path, "--library", directory / "library"]
    path = write_audio(directory / "a.wav", np.tile(record_three_birds(), scene_count))
    run.measure("analyze", size, "station", "analyze", path, *options)
    run.measure("analyze --store", size, "station", "analyze", path, *options, "--store", directory / "store")
    for name in ("analyze_recording", "analyze_audio", "extract_songs", "list_rejected_sounds"):
        run.measure_function(name, size, path, config_path)
    run.measure_function("peer: soundfile blocks", size, path)

    starts_s = [index * SCENE_S + start_s for index in range(scene_count) for start_s in SONG_STARTS_S]
    table_path = directory / "a.csv"
    table_path.write_text("start_s,end_s\n" + "".join(f"{start_s},{start_s + 3}\n" for start_s in starts_s))
    size = f"{len(starts_s)} selections"
    run.measure(
        "analyze --selections", size, "station", "analyze", path, *options, "--selections", table_path
    )
    options_of_table = ["--selections", table_path, "--name", "a"]
    run.measure("enroll --selections", size, "station", "enroll", path, *options, *options_of_table)
    run.measure_function("localize_audio", size, path, config_path, *starts_s)

    for index in range(scene_count):
        gain = 1 - index / scene_count / 2  # gives each recording a distinct fingerprint
        write_audio(directory / f"card/site{index}/a.wav", gain * record_three_birds())
    size = f"{scene_count} files"
    options = [directory / "card", "--config", config_path]
    run.measure("analyze --store, a card", size, "station", "analyze", *options, "--store", directory / "all")
    run.measure("analyze --store, again", size, "station", "analyze", *options, "--store", directory / "all")
    run.measure(
        "archive", size, "station-tools", "archive", *options, "--out", directory / "out", "--workers", 1
    )


def measure_library(run):
    """Measure libraries of more themes, with as many songs to identify."""
    theme_count = run.scale(THEME_COUNT)
    size = f"{theme_count} themes"
    songs_directory = run.directory / "songs"
    paths = write_themes(songs_directory, theme_count)
    library = run.directory / "library"
    for command, arguments in {
        "enroll": [songs_directory],
        "identify": paths,
        "library list": [],
        "library sheet": ["--out", run.directory / "a.png"],
    }.items():
        run.measure(command, size, "station", *command.split(), *arguments, "--library", library)
    for name in ("identify_file", "identify_audio", "compute_similarity_matrix", "enroll_examples"):
        run.measure_function(name, size, songs_directory, library)
    for command, arguments in {
        "library rename": [0, "a"],
        "library merge": [*range(1, theme_count // 2), "--into", "a"],
        "library remove": range(theme_count // 2, theme_count),
    }.items():
        run.measure(command, size, "station", *command.split(), *arguments, "--library", library)
    run.measure(
        "identify --learn", size, "station", "identify", *paths, "--learn", "--library", f"{library}2"
    )
    options = ["--library", f"{library}3"]
    size = f"{theme_count} species"
    run.measure("enroll --species", size, "station", "enroll", "--species", songs_directory, *options)
    run.measure("identify, species", size, "station", "identify", *paths, *options)


def write_analysed_store(directory, song_count):
    """Write a store of located songs, whose features are of 20 themes in noise. Return its config's path."""
    config_path = write_config(directory)
    recording_path = write_audio(directory / "a.wav", record_three_birds())
    options = ["--config", config_path, "--store", directory / "store"]
    events = measure_command("station", "analyze", recording_path, *options).records
    songs = [generate_song(number, take) for take in range(RENDITION_COUNT) for number in range(THEME_COUNT)]
    rng = np.random.default_rng(1)
    records = []
    with closing(ClipStore(directory / "store", 100)) as clips:
        for index in range(song_count):
            song = np.pad(songs[index % len(songs)], SAMPLE_RATE_HZ // 10)
            waveform = song + rng.normal(0, song.std() * 10 ** rng.uniform(-1, 0), len(song)).astype(
                np.float32
            )
            event = msgspec.convert(events[index % len(events)] | {"id": f"song{index}"}, SongEvent)
            features = SongFeatures.from_audio(waveform, Config().detect.band_hz)
            records.append(Record.from_value(event, features=features.to_bytes()))
            if index < CLIP_COUNT:
                clips.add_song(event, waveform)
    with EventStore(directory / "store", writing=True) as store:
        store.put_records(records)
    return config_path


def measure_reprocessing(run):
    """Measure `reprocess`. The first command learns the themes with which the second identifies."""
    song_count = run.scale(300)
    size = f"{song_count} songs"
    config_path = write_analysed_store(run.directory, song_count)
    command_line = ["station", "reprocess", run.directory / "store", "--config", config_path]
    run.measure("reprocess --recluster --save", size, *command_line, "--recluster", "--save")
    run.measure("reprocess", size, *command_line)
