"""The commands `station-tools fit` and `station-tools synthesize`."""

import numpy as np
import pytest
import soundfile
import yaml
from PIL import Image

from station.core.constants import SAMPLE_RATE_HZ
from station_tools.synthesis.propagation import generate_background_noise
from support.commands import run_expecting_error, run_tools
from support.scenes import generate_song, generate_theme, record_scene, write_audio


def record_song(theme_number, rendition_number):
    waveform = generate_song(theme_number, rendition_number)
    return record_scene([(0.3, waveform, (15, 0, 2))], len(waveform) / SAMPLE_RATE_HZ + 1, [[0, 0, 1]])[0]


def test_a_fitted_theme_synthesizes_reproducible_renditions(tmp_path):
    paths = [
        write_audio(tmp_path / f"{index}.wav", record_song(theme_number, index))
        for index, theme_number in enumerate((0, 0, 3))
    ]
    theme_path = tmp_path / "theme.yaml"
    records = run_tools("fit", *paths, "--out", theme_path)
    assert [record["same_theme"] for record in records] == [True, True, False]
    assert all(record["spectrogram_error"] < 0.1 and record["max_syllable_error"] < 0.3 for record in records)
    assert len(yaml.safe_load(theme_path.read_text())["syllables"]) == len(generate_theme(0).syllables)
    with Image.open(tmp_path / "theme.png") as image:
        assert image.size == (1500, 420)

    def synthesize_renditions(stem, *options):
        run_tools("synthesize", theme_path, "--out", tmp_path / f"{stem}.wav", "--count", 2, *options)
        return [soundfile.read(path)[0].tolist() for path in sorted(tmp_path.glob(f"{stem}-*.wav"))]

    conditions = ("--distance", 30, "--reverberation", 0.8, "--snr", 10)
    first, second = synthesize_renditions("a", *conditions)
    assert first != second
    assert synthesize_renditions("b", *conditions) == [first, second]
    assert synthesize_renditions("c", *conditions, "--seed", 2) != [first, second]
    clean, _ = synthesize_renditions("clean")
    assert np.std(first[:2000]) > 100 * np.std(clean[:2000])


@pytest.mark.parametrize(
    ("kind", "cause"), [("noise", "no tonal note"), ("silence", "no tonal note"), ("bursts", "broadband")]
)
def test_a_recording_without_a_pitch_is_rejected(tmp_path, kind, cause):
    noise = generate_background_noise(1, 2 * SAMPLE_RATE_HZ, np.random.default_rng(1))[0]
    is_in_burst = np.arange(len(noise)) % SAMPLE_RATE_HZ < SAMPLE_RATE_HZ // 5
    bursts = np.diff(noise * (1 + 50 * is_in_burst) * np.hanning(len(noise)))
    path = write_audio(tmp_path / "a.wav", {"noise": noise, "silence": 0 * noise, "bursts": bursts}[kind])
    message = run_expecting_error("station-tools", "fit", path, "--out", tmp_path / "a.yaml")
    assert "cannot be fitted" in message
    assert cause in message


def test_a_misspelled_theme_field_gets_a_suggestion(tmp_path):
    theme_path = tmp_path / "a.yaml"
    theme_path.write_text("syllables:\n- {start_s: 0, duration_s: 0.1, gesture: linear, hertz: [1, 2]}")
    message = run_expecting_error("station-tools", "synthesize", theme_path, "--out", tmp_path / "a.wav")
    assert "did you mean syllables.hz" in message
