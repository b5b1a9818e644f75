"""`station-tools validate`."""

import json
import re
from contextlib import closing

import numpy as np

from station.storage.clip_store import CLIP_SAMPLE_RATE_HZ, ClipStore
from support.commands import run_expecting_error, run_tools
from support.events import make_bout, make_run, write_store
from support.scenes import record_three_birds


def test_a_labelled_blind_sample_gives_precision_and_recall(tmp_path):
    events = make_bout(2, (4, 2), "4a", count=10)
    store = write_store(tmp_path / "store", events, [make_run(0, 100)], clips=10)
    with closing(ClipStore(store, 100)) as clips:
        clips.add_minute("run", 10, np.resize(record_three_birds()[0, ::2], 60 * CLIP_SAMPLE_RATE_HZ))
    sample = tmp_path / "sample"
    run_tools("validate", store, sample)
    assert "4a" not in re.sub(r'(?s)base64,[^"]*|<style>.*</style>', "", (sample / "index.html").read_text())
    assert "4a" not in (sample / "songs.csv").read_text()
    assert "no labels yet" in run_expecting_error("station-tools", "validate", store, sample)

    answer_key = json.loads((sample / "key.json").read_text())["songs"]
    assert len(answer_key) == 12
    assert len(list(sample.glob("*.wav"))) == 13
    song_files = [file for file in answer_key if answer_key[file]]
    labels = [
        f"{file};{'No' if file in song_files[:2] else 'YES'};{'4A' if file in song_files[2:6] else ''}"
        for file in answer_key
    ]
    (sample / "songs.csv").write_text("\n".join(["My labels", "File;Bird;Theme", *labels]))
    (sample / "minutes.csv").write_text("file,starts_s\nminute-01.wav,2.3 2.5 12 17 21.6\n")
    precision, recall, theme_accuracy = run_tools("validate", store, sample)
    assert precision == {
        "measure": "precision",
        "value": 0.8,
        "low": 0.49,
        "high": 0.943,
        "right": 8,
        "of": 10,
    }
    assert (recall["right"], recall["of"]) == (3, 5)
    assert (theme_accuracy["right"], theme_accuracy["of"]) == (4, 4)
