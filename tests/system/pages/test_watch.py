"""`station-tools watch`, on a broker and on a store."""

import json
import re
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

import station
from station.daemon.status_file import StationStatus, write_status_file
from station.mqtt.payloads import Status
from support.commands import BIN_DIRECTORY, wait_until
from support.events import DEPLOYMENT_ID, MARKUP, make_bout, make_event, write_store
from support.review import DAY_S
from support.scenes import SQUARE_ARRAY_M


def start_server(harness, *arguments, wrapper=()):
    """Start `station-tools` on a free port, and return its process and its URL on loopback."""
    command = [*wrapper, BIN_DIRECTORY / "station-tools", *arguments, "--port", 0]
    process = harness.start_process(*command, log="station.log")
    return process, wait_until(lambda: re.search(r"http://127\.0\.0\.1:\d+/\S*", harness.read_log()))[0]


def encode_status(age_s, **fields):
    time = (datetime.now(UTC) - timedelta(seconds=age_s)).isoformat()
    site = {"deployment": DEPLOYMENT_ID, "site": "meadow", "microphones": SQUARE_ARRAY_M}
    return json.dumps({"state": "listening", "time": time, "clock_trusted": True} | site | fields)


def test_broker_shows_every_song_and_no_outdated_state(harness, page):
    broker = harness.start_broker()
    client = harness.start_subscriber()
    client.publish("chingolo/rig/status", encode_status(120), retain=True)
    client.publish("chingolo/old/status", '{"state": "offline"}', retain=True)
    server, url = start_server(harness, "watch", "--config", harness.write_config())
    page.goto(f"{url}health")
    expect(page.locator(".station.fault h2")).to_have_text(["Offline", "Last heard 2 minutes ago"])
    client.publish("chingolo/old/status", encode_status(0, deployment=None))
    client.publish("chingolo/rig/status", encode_status(0, bad_channels={"3": MARKUP}))
    expect(page.locator("#status.fault")).to_have_text("rig: Listening, with a fault")
    expect(page.locator(".station .notice")).to_have_text(f"Fault Microphone 3 is {MARKUP}")

    page.get_by_role("link", name="Map").click()
    songs = make_bout(0, (4, 2), MARKUP, count=204, individual="bird-1")
    songs += make_bout(5, (-11, 12), "1", count=204, individual="bird-2")
    for payload in [{"id": 1}, *songs, songs[0], make_event(40, None)]:
        client.publish("chingolo/rig/song", json.dumps(payload))
    expect(page.locator("#birds a")).to_have_text(["bird-1 204", "bird-2 204"])
    assert page.locator("song-map .microphone").count() == 4

    server.send_signal(signal.SIGSTOP)
    expect(page.locator("#status")).to_have_text("Stale")
    expect(page.locator("#problem")).to_contain_text("This page is stale")
    broker.kill()
    server.send_signal(signal.SIGCONT)
    expect(page.locator("#problem")).to_contain_text("cannot be reached")
    server.terminate()
    assert server.wait(30) == 0


def test_store_shows_the_latest_site_and_follows_other_processes(page, store, serve_store):
    page.goto(serve_store(store))
    expect(page.locator("#status")).to_have_text("Offline")
    station.correct_songs(store, "bird-1", name="blue leg")
    with station.open_library(store / "library") as library:
        library.rename_entry(library.find_entry("theme", "4b"), "buzz")
    status = Status(state="listening", time=datetime.now(UTC), clock_trusted=True)
    write_status_file(store, StationStatus(station="rig", status=status))
    expect(page.locator("#latest li").nth(1)).to_have_text("blue legbuzz6 Jan 05:01:10")
    expect(page.locator("#status.good")).to_have_text("Listening")
    write_store(store, make_bout(3 * DAY_S, None, "b", count=3, site=MARKUP, deployment="without-array"))
    expect(page.locator("h1")).to_have_text(f"rig · {MARKUP}")
    expect(page.locator("main")).to_contain_text("No microphone or song has a position.")
    page.get_by_role("button", name="Filters").click()
    page.get_by_label("Site").select_option("rig/meadow")
    expect(page.locator(".statistics dd").first).to_have_text("29")


@pytest.mark.skipif(
    subprocess.run(["unshare", "-rm", "true"]).returncode != 0, reason="mounting needs user namespaces"
)
def test_read_only_backup_on_the_network_gets_a_census_and_needs_the_token(harness, page, store):
    (store / "results.sqlite").unlink()
    wrapper = ("unshare", "-rm", "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', store)
    _, url = start_server(harness, "review", store, "--host", "0.0.0.0", wrapper=wrapper)
    assert page.goto(url.partition("?")[0]).status == 403
    page.goto(url)
    assert "token" not in page.url
    expect(page.locator("footer")).to_contain_text("read-only")
    expect(page.locator(".species")).to_contain_text(re.compile(r"\d to \d"))
    page.goto(f"{page.url}song?id=doubtful")
    expect(page.locator("#nearest .tile")).to_have_count(3)
    assert page.get_by_role("button", name="Confirm").count() == 0
    assert "QR code" in harness.read_log()
    assert not (store / "results.sqlite").exists()
