"""The web application's access rules, bad requests and data, through a client that opens no socket."""

import re
import shutil
from dataclasses import replace

import pytest

from station.identification.features import SongFeatures
from station.storage.backup import create_backup
from station.storage.event_store import EventStore
from station.storage.records import Record
from station_tools.web import preview
from station_tools.web.access import is_loopback_host
from support.commands import REPOSITORY_ROOT, wait_until
from support.events import make_bout, make_snapshot, read_stored, write_store
from support.review import ORIGIN_HEADER, open_client, read_labels, write_review_store
from support.scenes import generate_song

PAGES = ["/", "/birds", "/themes", "/songs", "/queue", "/rejected", "/recordings", "/corrections", "/health"]
PAGES += ["/validation", "/state", "/report.html"]
REJECTION = {"songs": ["doubtful"], "field": "not-bird"}


@pytest.fixture(scope="module")
def store_template(tmp_path_factory):
    return write_review_store(tmp_path_factory.mktemp("review") / "store")


@pytest.fixture
def store(store_template, tmp_path):
    return shutil.copytree(store_template, tmp_path / "store")


@pytest.fixture(scope="module")
def client(store_template):
    """For requests that change nothing."""
    with open_client(store_template) as opened_client:
        yield opened_client


def list_song_ids(client, url):
    return re.findall(r'data-song="([^"]+)"', client.get(url).text)


def post_json(client, url, body):
    return client.post(url, json=body, headers=ORIGIN_HEADER)


@pytest.mark.parametrize("host", ["127.0.0.1:8750", "localhost:8750", "LOCALHOST", "[::1]:8750"])
def test_loopback_hosts(host):
    assert is_loopback_host(host)


@pytest.mark.parametrize(
    "host", ["", "[", "birds.example", "localhost.example", "127.0.0.1.example:80", "192.0.2.7"]
)
def test_other_hosts_learn_nothing(client, host):
    response = client.get("/health", headers={"Host": host})
    assert response.status_code == 403
    assert "rig" not in response.text


@pytest.mark.parametrize(
    "headers",
    [{}, {"Origin": "null"}, {"Origin": "http://birds.example"}, {"Origin": "http://localhost:8000"}],
    ids=str,
)
def test_change_needs_the_pages_own_origin(client, store_template, headers):
    assert client.post("/actions/correct", json=REJECTION, headers=headers).status_code == 403
    assert "doubtful" in read_labels(store_template, "bird")


def test_another_site_may_link_but_not_embed(client):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}
    assert client.get("/media/song.jpg?id=doubtful", headers=headers).status_code == 403
    response = client.get("/", headers=headers | {"Sec-Fetch-Dest": "document"})
    assert response.status_code == 200
    assert "unsafe" not in response.headers["Content-Security-Policy"]


def test_every_route_needs_the_token(store):
    with open_client(store, token="secret") as client:
        for rule in client.application.url_map.iter_rules():
            path = re.sub("<.*>", "jpg", rule.rule)
            for query in ("", "?token=wrong", "?token=ñ"):
                for method in rule.methods:
                    assert client.open(path + query, method=method, headers=ORIGIN_HEADER).status_code == 403
        assert client.get("/songs?token=secret&bird=bird-2").location == "http://localhost/songs?bird=bird-2"
        assert post_json(client, "/actions/correct", REJECTION).status_code == 200


@pytest.mark.parametrize(
    ("query", "expected_count"),
    [
        ("bird=bird-2", 12),
        ("theme=4b&from=2027-01-05", 4),
        ("species=owl", 1),
        ("to=2027-01-04", 20),
        ("confidence=0.01", 1),
        ("hours=-1,0", 0),
        ("from=2027-02-01&to=2027-01-01", 0),
        ("from=0001-01-01&to=9999-12-31&page=999999999999&order=x", 29),
        ("bird=nobody", 0),
    ],
)
def test_filters(client, query, expected_count):
    assert len(list_song_ids(client, f"/songs?{query}")) == expected_count
    assert {client.get(f"{path}?{query}").status_code for path in PAGES[:5]} == {200}


@pytest.mark.parametrize(
    ("url", "expected_status"),
    [
        ("/?from=yesterday", 400),
        ("/?hours=1", 400),
        ("/?hours=nan,1", 400),
        ("/?confidence=2", 400),
        ("/?site=elsewhere", 404),
        ("/song?id=", 404),
        ("/media/song.wav?id=absent", 404),
        ("/media/example.wav?id=99999999999999999999", 404),
        ("/recording?source=run", 404),
        ("/media/sample.wav?sample=..&file=songs.sqlite", 404),
    ],
)
def test_bad_address_is_explained(client, url, expected_status):
    response = client.get(url)
    assert response.status_code == expected_status
    assert "Back to the map" in response.text


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("actions/correct", []),
        ("actions/correct", {"songs": [], "field": "bird", "value": "a"}),
        ("actions/correct", {"songs": ["doubtful"], "field": "site", "value": "a"}),
        ("actions/correct", {"songs": ["doubtful"], "field": "bird", "value": " "}),
        ("actions/correct", {"songs": ["doubtful"] * 1001, "field": "not-bird"}),
        ("actions/confirm", {"songs": ["absent"]}),
        ("actions/enroll", {"songs": ["absent"], "value": "a"}),
        ("actions/undo", {"corrections": [7]}),
        ("validation", {"songs": -1, "minutes": 0}),
    ],
)
def test_bad_change_is_refused(client, route, body):
    assert post_json(client, f"/{route}", body).status_code == 400
    assert "None yet" in client.get("/corrections").text


def test_audio_is_served_in_ranges(client):
    response = client.get("/media/song.wav?id=doubtful", headers={"Range": "bytes=0-3"})
    assert (response.status_code, response.data) == (206, b"RIFF")


def test_outliers_come_first_and_pages_do_not_overlap(tmp_path):
    events = make_bout(0, (4, 2), "4a", count=100, individual="bird-1")
    events[70]["position"]["x"] = 9
    events[30]["theme"]["score"] = 0.6
    with open_client(write_store(tmp_path, events)) as client:
        assert list_song_ids(client, "/songs?bird=bird-1")[0] == events[70]["id"]
        song_ids = [
            song_id for page in (1, 2, 3) for song_id in list_song_ids(client, f"/songs?theme=4a&page={page}")
        ]
    assert song_ids[0] == events[30]["id"]
    assert sorted(song_ids) == sorted(event["id"] for event in events)


def test_label_in_a_table_prevails_and_both_are_backed_up(store, tmp_path):
    with open_client(store) as client:
        first_url = post_json(client, "/validation", {"songs": 2, "minutes": 0}).json["location"]
        table_path = store / "validation/sample-1/songs.csv"
        table_path.write_text("File;Bird;Notes\nsong-002.wav;No;wind\n")
        assert post_json(client, first_url, {"is_bird": True}).json == {"location": "/validation"}
        assert "change it there" in post_json(client, first_url.replace("001", "002"), {"is_bird": True}).text
        assert "1 of 2 detections are birds" in client.get("/validation").text
    assert table_path.read_text() == "File;Bird;Notes\nsong-002.wav;No;wind\n"
    with open_client(create_backup(store, tmp_path, None)) as client:
        assert "1 of 2 detections are birds" in client.get("/validation").text


def test_large_store_shows_its_latest_songs_until_its_first_census(store, monkeypatch):
    monkeypatch.setattr(preview, "MIN_STORE_RECORD_COUNT", 20)
    monkeypatch.setattr(preview, "PREVIEW_RECORD_COUNT", 9)
    (store / "results.sqlite").unlink()
    with open_client(store, runs_census=True) as client:
        wait_until(lambda: len(list_song_ids(client, "/songs")) == 9)
        assert "still being read" in post_json(client, "/actions/correct", REJECTION).text
        wait_until(lambda: client.get("/state") and len(list_song_ids(client, "/songs")) == 29)
    assert (store / "results.sqlite").exists()


@pytest.mark.parametrize("fault", ["version", "band", "damage"])
def test_nearest_themes_ignore_unsuitable_features(store, fault):
    """The song's clip is of the theme 4b, and its stored features are of the theme 1."""
    band_hz = (1000, 5000) if fault == "band" else (1000, 10_000)
    features = SongFeatures.from_audio(generate_song(2), band_hz).to_bytes()
    features = {"version": b"\2" + features[1:], "band": features, "damage": features[:-9]}[fault]
    event = read_stored(store)[1] | {"deployment": "earlier", "revision": 1}
    snapshot = make_snapshot() | {"id": "earlier"}
    snapshot["snapshot"]["detect"]["band_hz"] = band_hz
    with EventStore(store, writing=True) as event_store:
        event_store.put_records(
            [
                Record.from_dict("deployment", snapshot),
                Record.from_dict("deployment", make_snapshot() | {"id": "latest"}),
                replace(Record.from_dict("song", event), features=features),
            ]
        )
    with open_client(store) as client:
        page = client.get(f"/song/themes?id={event['id']}").text
    assert re.findall(r'data-value="([^"]+)"', page)[0] == "4b"


@pytest.mark.parametrize("name", ["store", "collector", "empty"])
def test_every_page_opens_on_released_and_empty_stores(tmp_path, name):
    if name == "empty":
        write_store(tmp_path / name, [])
    else:
        shutil.copytree(REPOSITORY_ROOT / "tests/released/3421b8f" / name, tmp_path / name)
    with open_client(tmp_path / name) as client:
        song_ids = list_song_ids(client, "/songs")[:1]
        assert bool(song_ids) == (name != "empty")
        for url in [
            *PAGES,
            *(f"{path}?id={song_id}" for song_id in song_ids for path in ("/song", "/song/themes")),
        ]:
            assert client.get(url).status_code == 200, url
