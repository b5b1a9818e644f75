"""Run the real daemon on the synthetic scene, with a broker, a subscriber and the web application."""

import json
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from station.config.schema import ArrayConfig, Config, MqttConfig, StationConfig, StorageConfig
from station.daemon.service import Daemon
from station.mqtt.client import format_topic
from station.results.dataset import EventDataset
from station.storage.event_store import EventStore
from station_tools.demo.broker import HOST, run_embedded_broker
from station_tools.demo.scene import prepare_scene
from station_tools.synthesis.player import build_player_command
from station_tools.web.browser import announce_urls
from station_tools.web.server import serve_workspace
from station_tools.web.workspace import Workspace

STATION_ID = "demo"
SQUARE_ARRAY_M = ((7, 7, 0.3), (-7, 7, 0.3), (-7, -7, 0.3), (7, -7, 0.3))

PayloadQueue = SimpleQueue[bytes | None]  # None marks the end


def generate_demo_events(array: ArrayConfig, duration_s: float) -> Generator[dict[str, Any], None, None]:
    """Yield the song events that a subscriber receives. An `array` without microphones becomes a square."""
    if not array.microphones:
        array = ArrayConfig(microphones=SQUARE_ARRAY_M, survey_error_m=0.01, temperature_error_c=1)
    with TemporaryDirectory(prefix="chingolo-demo-") as directory, run_embedded_broker() as port:
        config = Config(
            station=StationConfig(id=STATION_ID, site="meadow"),
            array=array,
            mqtt=MqttConfig(host=HOST, port=port),
            storage=StorageConfig(directory=Path(directory)),
        )
        audio_path = Path(directory, "birds.wav")
        prepare_scene(config, audio_path)
        EventStore(config.storage.directory, writing=True).close()
        with (
            # Without a census, the page names the birds as the printed events do.
            Workspace(EventDataset(config.storage.directory, config), runs_census=False) as workspace,
            serve_workspace(workspace, HOST, 0) as urls,
            _subscribe_to_songs(port) as payloads,
            _run_daemon_thread(config, audio_path, duration_s, payloads) as stop_event,
        ):
            announce_urls(urls)
            for payload in iter(payloads.get, None):
                if not stop_event.is_set():  # stopping may truncate a song
                    yield json.loads(payload)


@contextmanager
def _subscribe_to_songs(port: int) -> Iterator[PayloadQueue]:
    payloads: PayloadQueue = SimpleQueue()
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _client, _data, message: payloads.put(bytes(message.payload))
    client.connect(HOST, port)
    client.subscribe(format_topic(STATION_ID, "song"), qos=1)
    client.loop_start()
    try:
        yield payloads
    finally:
        client.disconnect()
        client.loop_stop()


@contextmanager
def _run_daemon_thread(
    config: Config, audio_path: Path, duration_s: float, payloads: PayloadQueue
) -> Iterator[threading.Event]:
    """Yield the daemon's stop event, which is set after `duration_s`. Its exit ends `payloads`."""
    stop_event = threading.Event()

    def run_daemon() -> None:
        try:
            with Daemon(config, stop_event, build_player_command(audio_path)) as daemon:
                timer = threading.Timer(duration_s, stop_event.set)
                timer.daemon = True
                timer.start()
                for _ in daemon.capture_songs():
                    pass
        finally:
            payloads.put(None)

    daemon_thread = threading.Thread(target=run_daemon)
    daemon_thread.start()
    try:
        yield stop_event
    finally:
        stop_event.set()
        daemon_thread.join()
