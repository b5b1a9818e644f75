"""`station-tools report`, with names that contain HTML markup."""

import re
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import station
from station.config.schema import Config
from station.results.dataset import EventDataset
from station_tools.reporting.report import render_report
from support.commands import run_tools
from support.events import MARKUP, make_event, write_events


@pytest.mark.parametrize("device", ["phone-dark"])
def test_report_has_the_figures_and_only_each_birds_own_songs(tmp_path, page, store):
    station.correct_songs(store, "bird-1", name=MARKUP)
    run_tools("report", store, "--out", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert page.title() == "Season report"
    assert page.locator(".bird h3").all_inner_texts() == [f"{MARKUP} · {MARKUP}", "bird-2"]
    # bird-2 has no stored clip, and the library's example of its theme may be another bird's.
    assert [card.locator("audio").count() for card in page.locator(".bird").all()] == [2, 0]
    expect(page.locator(".species")).to_contain_text(re.compile(r"Owl\s*1\s*Present, no position"))
    assert "1.50 hours listened" in page.inner_text("body")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
    page.wait_for_function("[...document.querySelectorAll('audio')].every(audio => audio.duration > 1)")
    for index, expected_text in enumerate(
        [MARKUP[:8], "Not listening", "Hours from sunrise", "Hours listened"]
    ):
        with page.expect_download() as download:
            page.get_by_text("Save as SVG").nth(index).click()
        root = ElementTree.parse(download.value.path()).getroot()
        assert expected_text in "".join(root.itertext())
        assert root.find(".//{*}text").get("fill") in ("rgb(86, 97, 90)", "rgb(28, 36, 32)")  # for paper


@pytest.mark.parametrize(
    ("events", "expected_text"),
    [
        pytest.param([], "No songs", id="empty"),
        pytest.param(
            [make_event(0, None, time=None, clock=None)], "No song has a trusted time", id="untimed"
        ),
        pytest.param([make_event(0, (1, 1))], "4 Jan 2027 (UTC)", id="located"),
        pytest.param([make_event(0, (1, 1), site=None)], "<h2>rig · Array 1</h2>", id="without a site"),
        pytest.param(
            [make_event(0, (1, 1), site="array-12ab34")], "<h2>rig · Array 1</h2>", id="derived site"
        ),
    ],
)
def test_report_of_a_minimal_event_file(tmp_path, events, expected_text):
    dataset = EventDataset(write_events(tmp_path / "a.jsonl", events), Config())
    assert expected_text in render_report(dataset, dataset.update_census())
