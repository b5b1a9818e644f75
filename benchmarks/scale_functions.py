"""Run one function of the API, or a peer, for scale.py: python benchmarks/scale_functions.py NAME ARGUMENT...

It prints the CPU time of the call alone. Each `prepare_` function reads the input, and returns the call.
"""

import sqlite3
import sys
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import soundfile

import station

SELECTION_S = 3


def prepare_recording(function, path, config_path):
    """For the functions that stream a file."""
    return partial(function, path, station.load_config(config_path))


def prepare_samples(function, path, config_path):
    """For `analyze_audio`."""
    return partial(function, *soundfile.read(path, dtype="float32"), station.load_config(config_path))


def prepare_clips(function, path, config_path, *starts_s):
    """For `localize_audio`. The time includes reading each clip."""
    config = station.load_config(config_path)
    rate_hz = station.SAMPLE_RATE_HZ
    clips = (soundfile.read(path, SELECTION_S * rate_hz, int(start_s) * rate_hz) for start_s in starts_s)
    return lambda: (function(*clip, config) for clip in clips)


def prepare_songs(function, songs_directory, library_directory):
    """For the functions that take single songs."""
    paths = sorted(Path(songs_directory).glob("*/*.wav"))
    songs = (soundfile.read(path, dtype="float32")[0] for path in paths)
    library = station.open_library(library_directory)
    return {
        station.identify_file: lambda: (function(path, library) for path in paths),
        station.identify_audio: lambda: (function(song, station.SAMPLE_RATE_HZ, library) for song in songs),
        station.compute_similarity_matrix: lambda: function(songs),
        station.enroll_examples: lambda: function(
            station.open_library(f"{library_directory}-new", create=True), songs_directory
        ),
    }[function]


def prepare_events(function, store):
    """For the functions that take a list of events."""
    return partial(function, list(station.read_events(store)))


def prepare_pandas(path):
    """Write an exported table again, from memory."""
    import pandas

    return partial(pandas.read_csv(path, low_memory=False).to_csv, f"{path}.copy", index=False)


def prepare_backup(store):
    """Copy each database with the backup API, as `.backup` of the sqlite3 shell does."""
    paths = list(Path(store).glob("*.sqlite"))
    return lambda: (sqlite3.connect(path).backup(sqlite3.connect(f"{path}.copy")) for path in paths)


PREPARERS = {
    **dict.fromkeys(("analyze_recording", "extract_songs", "list_rejected_sounds"), prepare_recording),
    "analyze_audio": prepare_samples,
    "localize_audio": prepare_clips,
    **dict.fromkeys(
        ("identify_file", "identify_audio", "compute_similarity_matrix", "enroll_examples"), prepare_songs
    ),
    **dict.fromkeys(("count_individuals", "flatten_events"), prepare_events),
    **dict.fromkeys(("read_events", "undo_correction"), partial),
    "correct_songs": partial(partial, not_bird=True),
    "read_song_audio": lambda function, store, *song_ids: partial(map, partial(function, store), song_ids),
}
PEER_PREPARERS = {
    "peer: pandas to_csv": prepare_pandas,
    "peer: SQLite backup": prepare_backup,
    "peer: soundfile blocks": lambda path: partial(
        soundfile.blocks, path, station.SAMPLE_RATE_HZ, dtype="float32"
    ),
}


def main(argv):
    """Time one call, and the iteration of its result."""
    name, *arguments = argv
    if name in PEER_PREPARERS:
        call = PEER_PREPARERS[name](*arguments)
    else:
        call = PREPARERS[name](getattr(station, name), *arguments)
    start_cpu_s = time.process_time()
    result = call()
    if isinstance(result, Iterator):
        deque(result, maxlen=0)
    print(time.process_time() - start_cpu_s)


if __name__ == "__main__":
    main(sys.argv[1:])
