"""Species identification from the command line, and `station fetch-birdnet`."""

import functools
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from station_tools.synthesis.syrinx import synthesize_song
from station_tools.synthesis.theme import Syllable, Theme
from support.commands import run_command, run_station
from support.scenes import generate_song, write_audio, write_config
from support.songs import find_birdnet_model

SYLLABLES_BY_SPECIES = {"piper": (0.3, (2500, 2600)), "ticker": (0.03, (8000, 4500))}  # in s and Hz


def synthesize_species_song(species, seed):
    """The species sets the syllable type, and the seed sets the timing and the pitch offsets."""
    rng = np.random.default_rng(seed)
    duration_s, frequencies_hz = SYLLABLES_BY_SPECIES[species]
    starts_s = np.cumsum(rng.uniform(1.2, 2, 5) * duration_s + 0.05)
    syllables = tuple(
        Syllable(
            start_s=start_s,
            duration_s=duration_s,
            gesture="linear",
            hz=tuple(rng.uniform(0.9, 1.1) * np.array(frequencies_hz)),
        )
        for start_s in starts_s
    )
    return synthesize_song(Theme(syllables=syllables))


@pytest.mark.parametrize("has_birdnet", [False, True])
def test_a_species_is_identified_from_another_theme(tmp_path, has_birdnet):
    config = write_config(tmp_path, models={"birdnet": str(find_birdnet_model()) if has_birdnet else None})
    options = ("--library", tmp_path / "library", "--config", config)
    for species in SYLLABLES_BY_SPECIES:
        write_audio(tmp_path / f"examples/{species}/a.wav", synthesize_species_song(species, 1))
    run_station("enroll", *options, "--species", tmp_path / "examples")
    waveforms = [synthesize_species_song("ticker", 2), synthesize_species_song("piper", 3), generate_song(0)]
    paths = [write_audio(tmp_path / f"{index}.wav", waveform) for index, waveform in enumerate(waveforms)]
    records = run_station("identify", *options, *paths)
    assert [record["species"]["name"] for record in records] == ["ticker", "piper", None]
    assert [record["theme"] for record in records] == [None] * 3


@pytest.fixture
def server_url(tmp_path):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_fetch_birdnet_verifies_the_hash_and_prints_the_licence(tmp_path, server_url):
    model_path = find_birdnet_model()
    directory = tmp_path / "birdnet"
    models = {
        "audio-model.tflite": model_path.read_bytes(),
        "meta-model.tflite": next(model_path.parent.glob("*MData*.tflite")).read_bytes(),
    }
    for name in ("valid", "audio", "meta"):  # the last two have other content in that model
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.write(next(model_path.parent.glob("*Labels.txt")), "labels/en_us.txt")
            for filename, content in models.items():
                archive.writestr(filename, b"something else" if filename.startswith(name) else content)
    for name, cause in (("audio", "its audio-model"), ("meta", "its meta-model"), ("missing", "404")):
        result = run_command("station", "fetch-birdnet", directory, "--url", f"{server_url}/{name}.zip")
        assert result.returncode == 2
        assert cause in result.stderr
        assert not list(directory.iterdir())

    result = run_command("station", "fetch-birdnet", directory, "--url", f"{server_url}/valid.zip")
    assert result.returncode == 0
    assert "CC BY-NC-SA" in result.stderr
    assert (directory / "meta-model.tflite").is_file()
    (tmp_path / "species.txt").write_text("Rufous-collared Sparrow\n")
    config = write_config(tmp_path, models={"birdnet": "birdnet", "species_list": "species.txt"})
    (record,) = run_station("identify", "--config", config, write_audio(tmp_path / "a.wav", generate_song(0)))
    assert record["species"]["nearest"] == "Zonotrichia capensis"
