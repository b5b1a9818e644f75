"""The benchmarks' renderer and data directory."""

import json

import pytest

from benchmarks.common.options import Options
from benchmarks.localization.scenes import evaluate_scenes
from benchmarks.rendering.scenes import SceneSpec
from station import InputError
from support.scenes import generate_song, write_audio


def test_a_rendered_scene_is_localized_at_its_truth(tmp_path, capsys):
    write_audio(tmp_path / "songs/theme/0.flac", generate_song(0)[None])
    options = Options(data_directory=tmp_path, cache_directory=tmp_path / "cache", includes_peers=False)
    evaluate_scenes("open", [SceneSpec(habitat="open", seed=1, song_count=2)], options)
    result = json.loads(capsys.readouterr().out)
    assert (result["songs"], result["precision"], result["within_1m"]) == (2, 1, 1)


def test_missing_data_is_named(tmp_path):
    with pytest.raises(InputError, match=r"speech: has no \*\.ogg; benchmarks/README\.md"):
        Options(data_directory=tmp_path, cache_directory=tmp_path).list_data("speech", "*.ogg")
    with pytest.raises(InputError, match="--data: this benchmark needs speech/"):
        Options(data_directory=None, cache_directory=tmp_path).list_data("speech", "*.ogg")
