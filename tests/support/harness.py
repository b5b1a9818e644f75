"""Real services for the daemon, all on loopback: PulseAudio as a six-channel recorder, and mosquitto."""

import json
import os
import socket
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from getpass import getuser

import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from support.commands import BIN_DIRECTORY, ENVIRONMENT, run_command, run_process, wait_until
from support.scenes import write_audio, write_config

CHANNEL_MAP = "front-left,front-right,rear-left,rear-right,front-center,lfe"


def find_free_port():
    """Return a TCP port on loopback that is unused now."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    """Return whether a server accepts connections on a loopback port."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class DaemonHarness(ExitStack):
    """Starts processes in one directory, and kills them on exit. The station's id is "rig"."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.storage_directory = directory / "state"
        self.port = find_free_port()
        self.messages = []  # (topic, decoded payload), from `start_subscriber`
        self.environment = ENVIRONMENT | {
            "HOME": str(directory),
            "XDG_RUNTIME_DIR": str(directory),
            "PULSE_SERVER": f"unix:{directory}/pulse",
            "PATH": ENVIRONMENT["PATH"] + os.pathsep + "/usr/sbin",
        }
        (directory / ".asoundrc").write_text(
            'pcm.vmic { type pulse; device "vmic.monitor"; hint { show on } }\n'
        )

    def start_process(self, *arguments, log="services.log"):
        """Start a process whose output is appended to the file `log`."""
        file = self.enter_context((self.directory / log).open("a"))
        process = subprocess.Popen(
            list(map(str, arguments)), env=self.environment, cwd=self.directory, stdout=file, stderr=file
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def start_recorder(self):
        """Start PulseAudio, whose null sink is the capture device "vmic"."""
        server = f"module-native-protocol-unix socket={self.directory}/pulse auth-anonymous=1"
        sink = f"module-null-sink sink_name=vmic rate=44100 channels=6 channel_map={CHANNEL_MAP} norewinds=1"
        options = ["-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm=yes"]
        self.environment["PULSE_RUNTIME_PATH"] = str(self.directory / "runtime")
        process = self.start_process("pulseaudio", *options, "-L", sink, "-L", server)
        wait_until(lambda: run_process("pactl", "info", environment=self.environment).returncode == 0)
        return process

    def play_audio(self, audio):
        """Play four channels into the recorder's inputs 3 to 6."""
        write_audio(self.directory / "six.wav", np.pad(audio, ((2, 0), (0, 0))))
        return self.start_process(
            "paplay", "-d", "vmic", f"--channel-map={CHANNEL_MAP}", "--latency-msec=300", "six.wav"
        )

    def start_broker(self, listeners="", settings=""):
        """Start mosquitto with an open listener on `port`. `listeners` is appended to its config."""
        settings += f"per_listener_settings true\nuser {getuser()}\npersistence true\n"
        settings += f"listener {self.port} 127.0.0.1\nallow_anonymous true\n{listeners}"
        (self.directory / "mosquitto.conf").write_text(settings)
        process = self.start_process("mosquitto", "-c", "mosquitto.conf")
        wait_until(lambda: is_listening(self.port))
        return process

    def start_subscriber(self):
        """Subscribe to every topic with a persistent session, and fill `messages`."""
        subscriptions = []
        client = Client(CallbackAPIVersion.VERSION2, "subscriber", clean_session=False)
        client.on_connect = lambda *_: client.subscribe("#", 1)
        client.on_subscribe = lambda *_: subscriptions.append(True)
        client.on_message = lambda _client, _data, message: self.messages.append(
            (message.topic, json.loads(message.payload))
        )
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self.callback(client.loop_stop)
        self.callback(client.disconnect)
        wait_until(lambda: subscriptions)
        return client

    def start_services(self):
        """Start the recorder, the broker and the subscriber."""
        self.start_recorder()
        self.start_broker()
        self.start_subscriber()

    def write_config(self, **sections):
        """Write a config for these services, and return its path."""
        defaults = {
            "station": {"id": "rig"},
            "audio": {"device": "vmic", "channels": [3, 4, 5, 6]},
            "mqtt": {"host": "127.0.0.1", "port": self.port},
            "storage": {"directory": str(self.storage_directory)},
        }
        return write_config(self.directory, **defaults | sections)

    def start_daemon(self, *wrapper, **sections):
        """Start `station run`, under the command `wrapper` if one is given."""
        config_path = self.write_config(**sections)
        return self.start_process(
            *wrapper, BIN_DIRECTORY / "station", "run", "--config", config_path, log="station.log"
        )

    def read_log(self):
        """Return the daemon's output so far."""
        return (self.directory / "station.log").read_text()

    def list_payloads(self, subtopic):
        """Return what the subscriber has received on one of the station's topics."""
        return [payload for topic, payload in self.messages if topic == f"chingolo/rig/{subtopic}"]

    def wait_for_state(self, state):
        """Wait until the latest status has `state`, and return that status."""
        wait_until(lambda: [status["state"] for status in self.list_payloads("status")][-1:] == [state])
        return self.list_payloads("status")[-1]

    def wait_for_status(self, field, text):
        """Wait until the latest status has `text` in `field`, or nothing there if `text` is None."""

        def is_reached():
            value = (self.list_payloads("status") or [{field: "none yet"}])[-1].get(field)
            return value is None if text is None else text in (value or "")

        wait_until(is_reached)

    def run_doctor(self):
        """Return the findings by check, for the config that was written last."""
        config_path = self.directory / "config.yaml"
        arguments = ["doctor", "--seconds", 1, "--config", config_path]
        output = run_command("station", *arguments, environment=self.environment).stdout
        return {finding["check"]: finding for finding in map(json.loads, output.splitlines())}

    def query_store(self, sql):
        """Return the rows of a query on the daemon's event store."""
        with closing(sqlite3.connect(self.storage_directory / "songs.sqlite")) as database:
            return database.execute(sql).fetchall()
