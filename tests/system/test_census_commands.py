"""The commands `station census` and `station correct`."""

import soundfile

from support.commands import run_expecting_error, run_station
from support.events import MARKUP, make_bout, read_csv, write_events, write_store
from support.results import list_ids
from support.scenes import PERCHES_M, generate_song, record_scene, write_audio
from support.songs import FENCE_M, WILLOW_M


def test_a_recording_gives_one_individual_with_three_themes_and_another_with_one(tmp_path, config):
    themes = [0, 3, 1, 3, 2, 3, 0, 3, 1, 2]
    songs = [
        (2 + 4 * index, 0.5 * generate_song(theme, index), PERCHES_M[theme == 3])
        for index, theme in enumerate(themes)
    ]
    recording = write_audio(tmp_path / "a.wav", record_scene(songs, 42))
    library = tmp_path / "library"
    events = run_station("analyze", recording, "--config", config, "--library", library, "--learn")
    individuals = run_station("census", write_events(tmp_path / "a.jsonl", events), "--library", library)
    assert [(len(record["themes"]), len(record["songs"])) for record in individuals] == [(3, 6), (1, 4)]
    assert [event["individual"] for event in events] == [f"bird-{1 + (theme == 3)}" for theme in themes]


def test_corrections_persist_when_songs_are_added(tmp_path):
    events = make_bout(0, FENCE_M, "a") + make_bout(3, WILLOW_M, "b")
    store = write_store(tmp_path / "store", events)
    run_station("correct", store, "bird-1", "bird-2", "--name", MARKUP)
    run_station("correct", store, events[0]["id"], "--name", "visitor")
    write_store(store, make_bout(900, WILLOW_M, "b"))
    song_counts = {record["individual"]: len(record["songs"]) for record in run_station("census", store)}
    assert song_counts == {"visitor": 1, MARKUP: 23}
    error = run_expecting_error("station", "correct", store, "bird-9", "--name", "x")
    assert "no bird or song 'bird-9'" in error


def test_a_correction_is_printed_logged_and_undone(tmp_path):
    events = make_bout(0, FENCE_M, "a")
    store = write_store(tmp_path / "store", events)
    change = {"correction": 1, "field": "theme", "before": "a", "after": "b", "songs": [events[0]["id"]]}
    assert run_station("correct", store, events[0]["id"], "--theme", "b") == [change]
    assert run_station("corrections", "undo", store) == [change | {"before": "b", "after": "a"}]
    (entry,) = run_station("corrections", "list", store)
    assert (entry["field"], entry["value"], entry["songs"], bool(entry["undone"])) == ("theme", "b", 1, True)
    assert "give one of" in run_expecting_error(
        "station", "correct", store, "a", "--theme", "b", "--not-bird"
    )


def test_a_site_is_assigned_and_exported_by_local_dates(tmp_path):
    """The site is at UTC-4, so the second bout is late on 4 January there."""
    events = [event for start_s in (0, 17 * 3600, 86_400) for event in make_bout(start_s, FENCE_M, "a")]
    store = write_store(tmp_path / "store", events, clips=10)
    run_station("correct", store, "meadow", "--site", "marsh", "--from", "5 Jan 2027")
    assert [(site["site"], site["songs"]) for site in run_station("sites", store)] == [
        ("marsh", 8),
        ("meadow", 16),
    ]
    period = ("--from", "2027-01-04 12:00", "--until", "2027-01-04")
    run_station("export", store, "--out", tmp_path / "a.csv", "--clips", tmp_path / "clips", *period)
    assert [row["id"] for row in read_csv(tmp_path / "a.csv")] == list_ids(events[8:16])
    clip_paths = list((tmp_path / "clips").glob("*.flac"))
    assert {path.stem for path in clip_paths} == set(list_ids(events[8:10]))
    assert soundfile.info(clip_paths[0]).duration > 1


def test_a_duplicate_event_counts_once_in_its_latest_revision(tmp_path):
    events = make_bout(0, FENCE_M, None)
    revised_events = [event | {"revision": 1, "theme": {"name": "late"}} for event in events]
    (individual,) = run_station(
        "census", write_events(tmp_path / "a.jsonl", events + revised_events + events)
    )
    assert individual["themes"] == ["late"]
    assert len(individual["songs"]) == 8


def test_invalid_inputs_are_rejected_in_one_line(tmp_path):
    (tmp_path / "a.jsonl").write_text('\n{"id": "a"}\n')
    assert "line 2: not a song event" in run_expecting_error("station", "census", tmp_path / "a.jsonl")
    assert "holds no songs.sqlite" in run_expecting_error("station", "census", tmp_path)
    store = write_store(tmp_path / "store", make_bout(0, FENCE_M, "a"))
    error = run_expecting_error("station", "census", store, "--only", "nowhere")
    assert "no station, site or deployment" in error


def test_corrections_in_a_legacy_code_page_are_rejected_and_not_modified(tmp_path):
    events = make_bout(0, FENCE_M, "a")
    store = write_store(tmp_path / "store", events)
    content = f"song,individual\n{events[0]['id']},Ñandú\n{events[1]['id']},Ñandá\n".encode("cp1252")
    (store / "corrections.csv").write_bytes(content)
    for arguments in (["census", store], ["correct", store, events[2]["id"], "--name", "x"]):
        assert "line 2: individual is not UTF-8 text" in run_expecting_error("station", *arguments)
    assert (store / "corrections.csv").read_bytes() == content
