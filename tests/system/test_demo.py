"""`station-tools demo`."""

import sys

from support.commands import run_process, run_tools
from support.scenes import PERCHES_M, compute_position_error_m

RESET_CLIENT_SCRIPT = """
from paho.mqtt.client import CallbackAPIVersion, Client
from station_tools.demo.broker import HOST, run_embedded_broker

with run_embedded_broker() as port:
    for _ in range(5):
        client = Client(CallbackAPIVersion.VERSION2)
        client.connect(HOST, port)
        while not client.is_connected():
            client.loop()
        client.publish("song", qos=1)  # the acknowledgement meets a closed socket
        client.socket().close()
"""


def test_the_broker_stops_after_a_client_resets_its_connection():
    process = run_process(sys.executable, "-c", RESET_CLIENT_SCRIPT)
    assert (process.returncode, process.stderr) == (0, "")


def test_the_demo_prints_the_songs_that_a_subscriber_receives():
    songs = run_tools("demo", "--seconds", 21.5)
    assert [song["theme"]["name"] for song in songs] == ["4a", "1", "4b", "2", "4c"]
    assert [song["individual"] for song in songs] == ["bird-1", "bird-2", "bird-1", "bird-3", "bird-1"]
    true_positions_m = [PERCHES_M[index] for index in (0, 1, 0, 2, 0)]
    assert max(map(compute_position_error_m, songs, true_positions_m)) < 0.2
