"""Whole jobs in `station-tools review`, with names that contain HTML markup."""

import re

import pytest
from playwright.sync_api import expect

import station
from station.config.schema import Config
from station.results.dataset import EventDataset
from station_tools.reporting.scoring import score_sample
from support.commands import run_station
from support.events import MARKUP
from support.review import read_labels

# The tour of all screens has the other two devices.
on_both_sizes = pytest.mark.parametrize("device", ["desktop-dark", "phone-light"])

MIN_CONTRAST = 4.5
MIN_TARGET_PX = 44
# Returns what is illegible, too small for a finger, or wider than the screen.
AUDIT_SCRIPT = """([minContrast, minTargetPx]) => {
  const parseColour = text => text.match(/[\\d.]+/g).map(Number);
  const computeLuminance = rgb => [0.2126, 0.7152, 0.0722].reduce((sum, weight, index) => {
    const value = rgb[index] / 255;
    return sum + weight * (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  }, 0.05);
  const findBackground = element => {
    const colour = parseColour(getComputedStyle(element).backgroundColor);
    return colour[3] === 0 ? findBackground(element.parentElement) : colour;
  };
  const faults = document.documentElement.scrollWidth > screen.width ? ["overflow"] : [];
  for (const element of [...document.querySelectorAll("#page *")].filter(item => item.checkVisibility())) {
    const style = getComputedStyle(element);
    const {width, height} = element.getBoundingClientRect();
    const isControl = element.matches("button, .button, select, input:not([type=checkbox]), header a");
    if (isControl && Math.min(width, height) < minTargetPx - 0.5) faults.push(`size of ${element.outerHTML}`);
    if (![...element.childNodes].some(node => node.nodeType === 3 && node.data.trim())) continue;
    const pair = [parseColour(element.matches("text") ? style.fill : style.color), findBackground(element)];
    const [low, high] = pair.map(computeLuminance).sort((a, b) => a - b);
    if (high / low < minContrast || parseFloat(style.fontSize) < 11) faults.push(`text ${element.outerHTML}`);
  }
  return faults;
}"""
# Returns the map's names that leave its frame, or that cover a song or another name.
LABEL_SCRIPT = """map => {
  const frame = map.getBoundingClientRect();
  const names = [...map.querySelectorAll(".name")];
  const points = [...map.querySelectorAll(".points")].flatMap(path => [...path.getAttribute("d")
    .matchAll(/M([-\\d.]+),([-\\d.]+)/g)].map(([, x, y]) => new DOMRect(frame.x + +x, frame.y + +y, 1, 1)));
  const doOverlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  return names.filter(name => {
    const box = name.getBoundingClientRect();
    const others = names.filter(other => other !== name).map(other => other.getBoundingClientRect());
    const isOutside = box.left < frame.left || box.right > frame.right || box.top < frame.top;
    return isOutside || box.bottom > frame.bottom || [...points, ...others].some(b => doOverlap(box, b));
  }).map(name => name.textContent);
}"""


def audit_page(page, device):
    assert page.evaluate(AUDIT_SCRIPT, [MIN_CONTRAST, MIN_TARGET_PX if "phone" in device else 0]) == []


def press_button(page, name):
    page.get_by_role("button", name=re.compile(f"^{name}( .)?$")).last.click()


def enter_name(page, name):
    page.get_by_label("Name", exact=True).fill(name)
    page.keyboard.press("Enter")


def open_section(page, name):
    link = page.locator("header").get_by_role("link", name=name, exact=True)
    link.click()
    expect(link).to_have_attribute("aria-current", "page")


def wait_for_playback(page):
    page.wait_for_function(
        "() => parseFloat(document.querySelector('.playing')?.style.cssText.slice(11)) > 0"
    )


@pytest.mark.parametrize("device", ["desktop-light", "phone-dark"])
def test_every_screen_is_legible_and_fits(page, device, store, serve_store):
    station.correct_songs(store, "bird-2", name=MARKUP)
    page.goto(serve_store(store))
    expect(page.locator("song-map .name")).to_have_count(2)
    assert page.locator("song-map").evaluate(LABEL_SCRIPT) == []
    audit_page(page, device)
    for section in ("Themes", "Queue", "Validate", "Health", "Birds"):
        open_section(page, section)
        audit_page(page, device)
    page.get_by_role("link", name="bird-1").click()
    page.locator("[data-song=doubtful] .clip").click()
    expect(page.locator("#toolbar")).to_be_visible()
    audit_page(page, device)
    page.locator("[data-song=doubtful] a").click()
    expect(page.locator("#nearest .tile")).to_have_count(3)
    audit_page(page, device)


@on_both_sizes
def test_map_and_timeline_filter_each_other_and_lead_to_a_song(page, device, store, serve_store):
    page.goto(serve_store(store))
    song_count = page.locator(".statistics dd").first
    expect(song_count).to_have_text("29")
    expect(page.locator(".species")).to_contain_text(re.compile(r"Owl\s*1\s*Present, no position"))
    assert page.locator("song-map .microphone").count() == 4
    page.locator("season-grid").click(position={"x": 70, "y": 100})
    expect(song_count).to_have_text("20")
    assert page.url.endswith("?from=2027-01-04&to=2027-01-04")
    page.locator("song-lanes").click(position={"x": 20, "y": 10})
    expect(song_count).to_have_text("8")
    page.reload()
    expect(page.locator("song-map .name")).to_have_text(["bird-1"])
    page.go_back()
    expect(song_count).to_have_text("20")
    if "phone" in device:
        page.get_by_role("button", name="Filters").click()
    page.get_by_label("Theme").select_option(MARKUP)
    expect(song_count).to_have_text("4")
    page.get_by_label("Zoom in").click()
    x, y = map(float, re.findall(r"[-\d.]+", page.get_attribute("song-map .points", "d"))[:2])
    page.locator("song-map").click(position={"x": x, "y": y})
    expect(page.locator("h1")).to_have_text(f"bird-1 · {MARKUP}")
    expect(page.locator("#nearest b").first).to_have_text(MARKUP)
    expect(page.locator(".facts").first).to_contain_text("4.00, 2.00 ± 0.40 m")
    page.locator("#song .play").click()
    wait_for_playback(page)


@pytest.mark.parametrize("device", ["desktop-light"])
def test_dragging_the_timeline_selects_dates_and_hours(page, store, serve_store):
    page.goto(serve_store(store))
    box = page.locator("season-grid").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 10)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 20, box["y"] + 240)
    page.mouse.up()
    expect(page.locator(".statistics dd")).to_have_text(["9", "8", "1", "0.50"])
    assert re.search(r"from=2027-01-05&to=2027-01-06&hours=", page.url)


@on_both_sizes
def test_songs_are_split_off_merged_renamed_and_restored(page, store, serve_store):
    original = read_labels(store, "bird")
    page.goto(f"{serve_store(store)}songs?bird=bird-1")
    tiles = page.locator("#songs .tile")
    colour = page.get_attribute("h1 .dot", "class")
    song_ids = {tiles.nth(index).get_attribute("data-song") for index in (0, 1)}
    for index in (0, 1):
        tiles.nth(index).locator(".clip").click()
    press_button(page, "Bird")
    enter_name(page, "bird-99")
    expect(page.locator("#label-error")).to_contain_text("choose another name")
    enter_name(page, "visitor")
    expect(tiles).to_have_count(14)
    assert {song_id for song_id, name in read_labels(store, "bird").items() if name == "visitor"} == song_ids
    press_button(page, "Rename")
    enter_name(page, MARKUP)
    expect(page.locator("h1")).to_have_text(MARKUP)
    assert page.get_attribute("h1 .dot", "class") == colour
    press_button(page, "Merge")
    enter_name(page, "bird-2")
    expect(tiles).to_have_count(26)
    page.locator("#toast button").click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    page.locator(".chips").get_by_role("link", name="4b").click()
    expect(page.locator("[data-filter-count]")).not_to_contain_text("14 songs")
    split_count = tiles.count()
    press_button(page, "Set bird")
    enter_name(page, "neighbour")
    expect(page.locator("#toast span")).to_have_text(f"{split_count} songs: bird “neighbour”")
    press_button(page, "More")
    page.get_by_role("link", name="Corrections").click()
    for undone_count in (2, 3, 4):
        page.locator("main").get_by_role("button", name="Undo").first.click()
        expect(page.locator("main").get_by_text("Undone")).to_have_count(undone_count)
    assert read_labels(store, "bird") == original


@pytest.mark.parametrize("device", ["desktop-light"])
def test_queue_is_worked_with_the_keyboard(page, store, serve_store):
    page.goto(f"{serve_store(store)}queue")
    current = page.locator("#songs .current")
    toast = page.locator("#toast span")
    page.keyboard.press("j")
    expect(current).to_have_attribute("data-song", "doubtful")
    page.keyboard.press(" ")
    wait_for_playback(page)
    page.keyboard.press("n")
    expect(toast).to_have_text("1 song: not a bird")
    assert "doubtful" not in read_labels(store, "bird")
    page.keyboard.press("c")
    expect(toast).to_have_text("1 song confirmed")
    expect(page.locator("#songs .tile")).to_have_count(27)
    song_id = current.get_attribute("data-song")
    page.keyboard.press("e")
    enter_name(page, "new")
    expect(toast).to_have_text("1 example added to “new”")
    assert read_labels(store, "theme")[song_id] == "new"
    for number in (3, 2, 1):
        page.keyboard.press("u")
        expect(toast).to_have_text(f"Correction {number} undone")
    expect(page.locator("#songs .tile")).to_have_count(29)
    with station.open_library(store / "library") as library:
        assert [entry.name for entry in library.list_entries()] == [MARKUP, "4b", "1"]


@on_both_sizes
def test_blind_sample_is_labelled_and_scored(page, device, store, serve_store):
    page.goto(f"{serve_store(store)}validation")
    page.get_by_label("Songs").fill("2")
    press_button(page, "Draw a sample")
    expect(page.locator("h1")).to_have_text("Is this a bird?")
    audit_page(page, device)
    page.locator("[data-action=label-song]").nth(1).click()
    expect(page.locator("main")).to_contain_text("1 of 3 labelled")
    press_button(page, "Not a bird")
    expect(page.locator("h1")).to_have_text("Mark the start of every song")
    audit_page(page, device)
    for onset_s in (0.3, 1.5, 2.1, 1.5):  # only the song at 2 s was detected, and 1.5 is removed again
        page.locator(".tiles > svg").click(position={"x": 100 * onset_s, "y": 100})
    page.get_by_role("button", name="Save with 2 songs").click()
    expect(page.locator("[data-measure=precision]")).to_contain_text("0.50 95% interval 0.10 to 0.91")
    expect(page.locator("[data-measure=recall]")).to_contain_text("1 of 2")
    audit_page(page, device)
    scores = score_sample(EventDataset(store, Config()), store / "validation/sample-1")
    assert [score["of"] for score in scores] == [2, 2, 1]


def test_recording_shows_its_events_and_plays_from_a_click(page, tmp_path, recording, config, serve_store):
    events = run_station("analyze", recording, "--config", config, "--store", tmp_path / "store")
    page.goto(f"{serve_store(tmp_path / 'store')}song?id={events[1]['id']}")
    page.get_by_role("link", name="Open in the recording").click()
    boxes = page.locator(".event rect")
    expect(boxes).to_have_count(3)
    assert [round(float(box.get_attribute("x")) / 100) for box in boxes.all()] == [2, 6, 10]
    expect(boxes.nth(1)).to_be_in_viewport()
    page.wait_for_function("() => document.querySelector('.tiles img').naturalWidth > 0")
    page.locator(".tiles > svg").click(position={"x": 560, "y": 240})
    page.wait_for_function("() => document.querySelector('main audio').currentTime > 5.7")
    boxes.nth(2).click()
    expect(page.locator("#song")).to_have_attribute("data-song", events[2]["id"])
