"""The web application on 50,000 songs and on ten times that, in Chromium: python benchmarks/review.py

`wall_s` lasts until the page is drawn, without its spectrograms; `server_s` and `browser_s` are
processor times, which depend less on the machine's other load.
"""

import argparse
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import numpy as np
import psutil
from measure import BIN_DIRECTORY, measure_command, print_result
from playwright.sync_api import sync_playwright
from scale_inputs import write_corrections, write_season

SONG_COUNTS = (50_000, 500_000)
SONGS_PER_CORRECTION = 500
REPEAT_COUNT = 5
TIMEOUT_MS = 600_000
# Runs `action` in the page, and returns the seconds until the next page has been drawn.
TIMER_SCRIPT = """argument => new Promise(resolve => {
  const startTime = performance.now();
  const finish = () => requestAnimationFrame(() => resolve((performance.now() - startTime) / 1000));
  document.addEventListener("pagestart", finish, {once: true});
  %s;
})"""
NAVIGATE = "import('/static/navigation.js').then(module => module.navigateTo(argument))"
CLICK = "document.querySelector(argument).click()"


def get_cpu_s(server):
    """Return the processor times of the server, without its census, and of the browser's processes."""
    browser_s = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            # With its children's times, since a renderer may exit during a measurement.
            browser_s += sum(process.cpu_times()[:4]) if "chrom" in process.name() else 0
    return np.array([sum(server.cpu_times()[:2]), browser_s])


@contextmanager
def open_first_view(page, store_directory, method):
    """Start the command, measure the time until its map is drawn, and yield its process."""
    page.goto("about:blank")
    start_time = time.monotonic()
    command = [BIN_DIRECTORY / "station-tools", "review", store_directory, "--port", "0"]
    with psutil.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as server:
        try:
            start_cpu_s = get_cpu_s(server) * (0, 1)
            page.goto(re.search(r"http://\S+", server.stderr.readline())[0])
            page.wait_for_selector("song-map .points", state="attached")
            print_medians(method, [(time.monotonic() - start_time, *get_cpu_s(server) - start_cpu_s)])
            yield server
        finally:
            server.terminate()


def measure_action(page, server, script, argument):
    """Return the wall time and the processor times of one action."""
    page.wait_for_timeout(500)  # the previous page's spectrograms
    start_cpu_s = get_cpu_s(server)
    wall_s = page.evaluate(TIMER_SCRIPT % script, argument)
    return wall_s, *get_cpu_s(server) - start_cpu_s


def print_medians(method, measurements):
    """Print the median of each time."""
    wall_s, server_s, browser_s = np.median(measurements, axis=0)
    print_result(method, wall_s=wall_s, server_s=server_s, browser_s=browser_s)


def measure_path(page, server, path, suffix=""):
    """Measure one view."""
    print_medians(path + suffix, [measure_action(page, server, NAVIGATE, path) for _ in range(REPEAT_COUNT)])


def measure_views(page, server):
    """Measure each kind of view, and last the page of a bird's songs."""
    bird = urlencode({"bird": page.get_attribute("#birds a", "data-bird")})
    song_path = page.get_attribute("#latest a", "href")
    paths = ["/birds", "/themes", "/songs", "/queue", song_path, "/health", "/", f"/?{bird}"]
    paths += ["/rejected", "/recordings", "/validation"]
    paths += [
        "/?from=2027-01-10&to=2027-03-10&hours=0,3",
        "/?from=2027-01-10&to=2027-01-10",
        f"/songs?{bird}",
    ]
    for path in paths:
        measure_path(page, server, path)


def measure_corrections(page, server, suffix=""):
    """Measure corrections on the page of a bird's songs, and their undoing."""
    for action in ("confirm", "reject"):
        corrections = []
        undos = []
        for _ in range(REPEAT_COUNT):
            page.click("#songs .clip", position={"x": 10, "y": 10})
            corrections.append(measure_action(page, server, CLICK, f"#toolbar [data-action={action}]"))
            undos.append(measure_action(page, server, CLICK, "#toast button"))
        print_medians(action + suffix, corrections)
        print_medians("undo" + suffix, undos)
    print_result("memory" + suffix, resident_mb=server.memory_info().rss / 1e6)


def measure_store(page, store_directory, correction_count):
    """Measure a store without a census, then with one, and then with a long log of corrections."""
    with open_first_view(page, store_directory, "first view, before any census"):
        start_time = time.monotonic()
        page.wait_for_selector("#preview", state="detached")
        print_result("all songs, after the first census", wall_s=time.monotonic() - start_time)
    measure_command("station", "census", store_directory)
    with open_first_view(page, store_directory, "first view") as server:
        measure_views(page, server)
        measure_corrections(page, server)
    write_corrections(store_directory, correction_count)
    measure_command("station", "census", store_directory)
    suffix = f", with {correction_count} corrections"
    with open_first_view(page, store_directory, "first view" + suffix) as server:
        for path in ("/corrections", "/songs?bird=bird-1"):
            measure_path(page, server, path, suffix)
        measure_corrections(page, server, suffix)


def main(argv):
    """Measure each size. A line with `songs` precedes its results."""
    argparse.ArgumentParser(description=__doc__).parse_args(argv)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(TIMEOUT_MS)
        for song_count in SONG_COUNTS:
            print_result("store", songs=song_count)
            with TemporaryDirectory() as directory:
                store_directory = write_season(Path(directory, "store"), song_count, clip_count=200)
                measure_store(page, store_directory, song_count // SONGS_PER_CORRECTION)


if __name__ == "__main__":
    main(sys.argv[1:])
