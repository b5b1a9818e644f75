"""The daemon against mosquitto's documented behaviour: sessions, ACLs, limits and certificates."""

import re
import signal
import subprocess

import jinja2

from station.storage.event_store import EventStore
from station.storage.records import Record
from support.commands import run_expecting_error, wait_until
from support.events import make_bout, make_event, write_store
from support.harness import find_free_port
from support.storage import count_unsent


def list_states(harness):
    return [status["state"] for status in harness.list_payloads("status")]


def run_openssl(harness, arguments):
    subprocess.run(["openssl", *arguments.split()], cwd=harness.directory, check=True, capture_output=True)


def test_a_new_connection_takes_over_the_old_session_before_its_last_will_is_due(harness):
    harness.start_broker()
    harness.start_subscriber()
    frozen_daemon = harness.start_daemon()
    harness.wait_for_state("no_recorder")
    frozen_daemon.send_signal(signal.SIGSTOP)  # its socket stays open, as after a power loss
    harness.storage_directory.rename(harness.directory / "locked")  # a reboot releases the lock
    harness.start_daemon()
    wait_until(lambda: list_states(harness).count("no_recorder") > 1)
    frozen_daemon.kill()
    frozen_daemon.wait()

    broker_log = (harness.directory / "services.log").read_text()
    client_ids = re.findall(r"connected from \S+ as (\S+) \(p5", broker_log)
    assert len(client_ids) > 1
    assert len(set(client_ids)) == 1
    assert "offline" in list_states(harness)
    assert list_states(harness)[-1] == "no_recorder"


def test_songs_that_an_acl_denies_stay_unsent_and_are_reported(harness):
    write_store(harness.storage_directory, make_bout(0, (1, 1), "a", count=250))
    port = find_free_port()
    mqtt = {"host": "127.0.0.1", "port": port}
    acl_path = harness.directory / "acl"
    allowed_subtopics = ("status", "run", "deployment")
    acl_path.write_text(
        "".join(f"topic readwrite chingolo/rig/{subtopic}\n" for subtopic in allowed_subtopics)
    )
    broker = harness.start_broker(f"listener {port} 127.0.0.1\nallow_anonymous true\nacl_file acl\n")
    harness.start_subscriber()
    harness.write_config(mqtt=mqtt)
    assert "refuses messages on chingolo/rig/song" in harness.run_doctor()["broker"]["found"]

    harness.start_daemon(mqtt=mqtt)
    harness.wait_for_status("broker_problem", "chingolo/rig/song (Not authorized)")
    wait_until(lambda: count_unsent(harness) == 250 and harness.list_payloads("run"))
    assert not harness.list_payloads("song")

    acl_path.write_text("topic readwrite #\n")
    broker.send_signal(signal.SIGHUP)  # reloads the ACL
    wait_until(lambda: len({song["id"] for song in harness.list_payloads("song")}) == 250)
    wait_until(lambda: not count_unsent(harness))
    harness.wait_for_status("broker_problem", None)


def test_a_broker_with_a_small_receive_maximum_receives_every_song(harness):
    songs = make_bout(0, (1, 1), "a", count=150)
    write_store(harness.storage_directory, songs)
    harness.start_broker(settings="max_inflight_messages 2\n")
    harness.start_subscriber()
    harness.start_daemon()
    wait_until(lambda: len(harness.list_payloads("song")) == len(songs) and not count_unsent(harness))
    assert [song["id"] for song in harness.list_payloads("song")] == [song["id"] for song in songs]


def test_tls_is_verified_and_the_password_is_not_logged(harness):
    for name in ("broker", "station"):
        subject = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        run_openssl(
            harness, f"req -x509 -newkey rsa:2048 -nodes {subject} -keyout {name}.key -out {name}.pem"
        )
    harness.start_process("mosquitto_passwd", "-b", "-c", "passwords", "field", "a secret").wait()
    (harness.directory / "password").write_text("a secret\r\n")
    port = find_free_port()
    tls_settings = "cafile station.pem\ncertfile broker.pem\nkeyfile broker.key\nrequire_certificate true\n"
    harness.start_recorder()
    harness.start_broker(f"listener {port} 127.0.0.1\n{tls_settings}password_file passwords\n")
    harness.start_subscriber()
    mqtt = {"host": "127.0.0.1", "port": port, "username": "field", "password_file": "password"}
    mqtt |= {"certificate_file": "station.pem", "key_file": "station.key"}

    daemon = harness.start_daemon(mqtt=mqtt)
    wait_until(lambda: "has a certificate that is not trusted" in harness.read_log())
    assert harness.messages == []
    daemon.terminate()
    daemon.wait()

    harness.start_daemon(mqtt=mqtt | {"ca_file": "broker.pem"})
    harness.wait_for_state("listening")
    assert "secret" not in harness.read_log()


def test_certificates_made_as_in_the_mosquitto_manual_are_accepted(harness):
    for arguments in (
        "req -new -x509 -days 2 -extensions v3_ca -keyout ca.key -out ca.crt -nodes -subj /CN=authority",
        "genrsa -out server.key 2048",
        "req -out server.csr -key server.key -new -subj /CN=localhost",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt -days 2",
        "rsa -in server.key -des3 -passout pass:secret -out encrypted.key",
    ):
        run_openssl(harness, arguments)
    port = find_free_port()
    tls_settings = "certfile server.crt\nkeyfile server.key\n"
    harness.start_broker(f"listener {port} 127.0.0.1\nallow_anonymous true\n{tls_settings}")
    mqtt = {"host": "localhost", "port": port, "ca_file": "ca.crt"}
    harness.write_config(mqtt=mqtt)
    assert harness.run_doctor()["broker"]["ok"]

    harness.write_config(mqtt=mqtt | {"host": "127.0.0.1"})  # which the certificate does not name
    assert "not trusted" in harness.run_doctor()["broker"]["found"]

    encrypted_key = {"certificate_file": "server.crt", "key_file": "encrypted.key"}
    config_path = harness.write_config(mqtt=mqtt | encrypted_key)
    assert "has a passphrase" in run_expecting_error("station", "run", "--config", config_path)


def test_backlogs_and_revisions_neither_change_the_latest_song_nor_repeat_an_announcement(harness):
    first_song = make_event(0, (1, 1), "theme-1", revision=1)
    first_song["theme"]["new"] = True
    songs = [first_song, *make_bout(10, (1, 1), "a", count=150)]
    write_store(harness.storage_directory, songs)
    harness.start_broker()
    harness.start_subscriber()
    harness.start_daemon()
    wait_until(lambda: len(harness.list_payloads("song")) == len(songs) and not count_unsent(harness))
    with EventStore(harness.storage_directory, writing=True) as store:
        store.put_records([Record.from_dict("song", first_song | {"revision": 2})])
    wait_until(lambda: harness.list_payloads("song")[-1]["revision"] == 2)

    assert [announcement["name"] for announcement in harness.list_payloads("theme")] == ["theme-1"]
    last_payloads = dict(harness.messages)
    (discovery,) = (payload for topic, payload in last_payloads.items() if topic.startswith("homeassistant/"))
    sensor = discovery["components"]["last_song"]
    template = jinja2.Template(sensor["value_template"])
    assert template.render(value_json=last_payloads[sensor["state_topic"]]) == songs[-1]["time"]
