"""`station run` from a real recorder to a real broker, through restarts and recorder failures."""

import shutil
import signal
import time
from datetime import datetime

import numpy as np
import pytest

from station.daemon.status_file import read_status_file
from support.commands import run_expecting_error, wait_until
from support.review import ORIGIN_HEADER, open_client
from support.scenes import (
    PERCHES_M,
    SQUARE_ARRAY_M,
    compute_position_error_m,
    generate_song,
    record_scene,
    record_three_birds,
)


def test_songs_are_captured_stored_and_published(harness, library):
    shutil.copytree(library, harness.storage_directory / "library")
    harness.start_services()
    daemon = harness.start_daemon()
    harness.wait_for_state("listening")
    playback_start_s = time.time()
    harness.play_audio(record_three_birds()).wait()
    wait_until(lambda: harness.query_store("SELECT sum(sent) FROM songs") == [(3,)])

    songs = harness.list_payloads("song")
    assert [song["theme"]["name"] for song in songs] == ["theme 0", "theme 1", "theme-1"]
    announcements = [(theme["name"], theme["song"]) for theme in harness.list_payloads("theme")]
    assert announcements == [("theme-1", songs[2]["id"])]
    assert max(map(compute_position_error_m, songs, PERCHES_M)) < 0.2
    first_song_s = datetime.fromisoformat(songs[0]["time"]).timestamp()
    assert first_song_s == pytest.approx(playback_start_s + 2, abs=1.5)
    deployment_rows = harness.query_store("SELECT id FROM records WHERE kind = 'deployment'")
    assert deployment_rows == [(songs[0]["deployment"],)]

    with open_client(harness.storage_directory) as client:
        assert client.get("/songs").text.count("data-song=") == 3
        correction = {"songs": [songs[0]["id"]], "field": "bird", "value": "blue leg"}
        assert client.post("/actions/correct", json=correction, headers=ORIGIN_HEADER).status_code == 200
        assert client.get("/state").json["title"].startswith("Listening")
    status = read_status_file(harness.storage_directory)[0].status
    assert (len(status.levels_dbfs), status.disk_free_mb > 0) == (4, True)
    assert None not in (status.backlog_s, status.unsent)

    config_path = harness.directory / "config.yaml"
    assert "another station is running" in run_expecting_error("station", "run", "--config", config_path)
    daemon.terminate()
    assert daemon.wait(10) == 0
    harness.wait_for_state("offline")
    assert read_status_file(harness.storage_directory)[0].status.state == "offline"


def test_songs_are_delivered_after_a_broker_outage_and_a_kill(harness):
    harness.start_recorder()
    broker = harness.start_broker()
    harness.start_subscriber()
    daemon = harness.start_daemon()
    harness.wait_for_state("listening")
    broker.terminate()
    broker.wait()
    harness.play_audio(record_three_birds()).wait()
    wait_until(lambda: harness.query_store("SELECT sent FROM songs") == [(0,)] * 3)
    daemon.kill()
    daemon.wait()

    harness.start_daemon()
    harness.start_broker()
    wait_until(lambda: len(harness.list_payloads("song")) == 3)
    stored_ids = [song_id for (song_id,) in harness.query_store("SELECT id FROM songs ORDER BY number")]
    assert [song["id"] for song in harness.list_payloads("song")] == stored_ids


def test_without_a_broker_songs_are_stored_with_the_temperature_from_a_file(harness):
    (harness.directory / "air").write_text("5.0\n")
    harness.start_recorder()
    harness.start_daemon(mqtt=None, thermometer={"file": "air"})
    wait_until(lambda: "Listening" in harness.read_log())
    harness.play_audio(record_scene([(3, generate_song(0), (15, 9, 2))], 7, temperature_c=5)).wait()
    keys = ("position.x", "temperature.celsius", "temperature.source")
    columns = ", ".join(f"event ->> '$.{key}'" for key in keys)
    rows = wait_until(lambda: harness.query_store(f"SELECT {columns} FROM songs"))
    assert rows == [(pytest.approx(15, abs=0.2), 5, "file")]


def test_the_temperature_is_read_from_an_mqtt_topic(harness):
    harness.start_recorder()
    harness.start_broker()
    client = harness.start_subscriber()
    harness.start_daemon(thermometer={"topic": "weather/air"})
    harness.wait_for_state("listening")
    harness.play_audio(record_scene([(3, generate_song(0), PERCHES_M[0])], 7, temperature_c=7.5))
    client.publish("weather/air", '{"temperature": 7.5}')
    (song,) = wait_until(lambda: harness.list_payloads("song"))
    assert song["temperature"] == {"celsius": 7.5, "error_c": 1.5, "source": "mqtt"}


def test_capture_resumes_after_the_recorder_was_absent_frozen_or_unplugged(harness):
    harness.start_broker()
    harness.start_subscriber()
    daemon = harness.start_daemon()
    assert "plug it in" in harness.wait_for_state("no_recorder")["problem"]
    recorder = harness.start_recorder()
    harness.wait_for_state("listening")

    recorder.send_signal(signal.SIGSTOP)
    assert harness.wait_for_state("no_recorder")["problem"].startswith("The recorder 'vmic' ")
    recorder.send_signal(signal.SIGCONT)
    harness.wait_for_state("listening")

    recorder.terminate()
    recorder.wait()
    harness.wait_for_state("no_recorder")
    harness.start_recorder()
    harness.wait_for_state("listening")

    daemon.kill()
    harness.wait_for_state("offline")  # the last will


def test_a_recorder_in_stereo_mode_is_reported_and_reopened_under_another_device_index(harness):
    stereo_device = (
        "type multi; slaves.a { pcm { type mmap_emul; slave.pcm vmic } channels 2 } hint.show on"
        " bindings.0 { slave a; channel 0 } bindings.1 { slave a; channel 1 }"
    )
    alsa_config_path = harness.directory / ".asoundrc"
    multitrack_config = alsa_config_path.read_text()
    alsa_config_path.write_text(f"{multitrack_config}pcm.H6 {{ {stereo_device} }}")
    harness.start_services()
    harness.start_daemon(audio={"device": "H6", "channels": [3, 4, 5, 6]})
    assert "Stereo Mix" in harness.wait_for_state("no_recorder")["problem"]

    h6_config = multitrack_config.replace("pcm.vmic", "pcm.H6")
    alsa_config_path.write_text(f"{multitrack_config}pcm.Camera {{ {stereo_device} }}\n{h6_config}")
    harness.wait_for_state("listening")
    assert "Stereo Mix" in harness.list_payloads("run")[0]["ended_by"]


@pytest.mark.parametrize("fault", ["dead", "clipping", "a copy of 2"])
def test_a_channel_fault_is_published_in_the_status(harness, fault):
    audio = record_scene([(2, 0.5 * generate_song(0), PERCHES_M[0])], 9, SQUARE_ARRAY_M)
    audio[2] = {"dead": 0, "clipping": (1e5 * audio[2]).clip(-1, 1), "a copy of 2": 0.7 * audio[1]}[fault]
    expected = {"2": "a copy of 3", "3": fault} if "copy" in fault else {"3": fault}
    harness.start_services()
    harness.start_daemon()
    harness.wait_for_state("listening")
    harness.play_audio(np.tile(audio, 3))
    wait_until(lambda: harness.list_payloads("status")[-1]["bad_channels"] == expected)
