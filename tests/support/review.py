"""A small store with a known truth, and the web application on it, in process."""

from contextlib import closing, contextmanager

import numpy as np

import station
from station.config.schema import Config
from station.results.dataset import EventDataset
from station.storage.clip_store import CLIP_SAMPLE_RATE_HZ, ClipStore
from station_tools.web.application import create_application
from station_tools.web.workspace import Workspace
from support.commands import wait_until
from support.events import MARKUP, make_bout, make_run, write_store
from support.scenes import generate_song, record_three_birds

DAY_S = 86_400
ORIGIN_HEADER = {"Origin": "http://localhost"}


def write_review_store(directory):
    """Write three mornings, of which the second was not listened to, with a census, a library and clips.

    bird-1 sings MARKUP and 4b, 16 times. bird-2 sings theme 1, 12 times. An owl is heard once, unlocated.
    The first 8 songs have clips. Song "doubtful" of bird-1 has the lowest confidence and theme score.
    """
    events = make_bout(2, (4, 2), MARKUP, "4b", species=MARKUP, individual="bird-1")
    events += make_bout(3, (-11, 12), "1", individual="bird-2", count=12)
    events += make_bout(2 * DAY_S, (5, 3), MARKUP, "4b", species=MARKUP, individual="bird-1", source="late")
    events += make_bout(2 * DAY_S + 900, None, None, species="Owl", count=1, source="late")
    events[2] |= {"id": "doubtful", "confidence": 0.05, "theme": events[2]["theme"] | {"score": 0.6}}
    runs = [make_run(0, 3600, MARKUP), make_run(2 * DAY_S, 1800, run_id="late")]
    write_store(directory, events, runs, clips=8)
    with closing(ClipStore(directory, 100)) as clips:
        clips.add_minute("run", 0, np.resize(record_three_birds()[0, ::2], 8 * CLIP_SAMPLE_RATE_HZ))
    with station.open_library(directory / "library", create=True) as library:
        examples = {name: [generate_song(number, 1)] for number, name in enumerate([MARKUP, "4b", "1"])}
        station.enroll_examples(library, examples)
    EventDataset(directory, Config()).update_census()
    return directory


@contextmanager
def open_workspace(directory, **options):
    """Yield a workspace after its first load, before which it refuses corrections.

    It runs no census of its own, unless `options` say so.
    """
    with Workspace(EventDataset(directory, Config()), **{"runs_census": False} | options) as workspace:
        wait_until(lambda: workspace.latest_state or workspace.problem)
        yield workspace


@contextmanager
def open_client(directory, token=None, **options):
    """Yield a client of the application, which opens no socket."""
    with open_workspace(directory, **options) as workspace:
        yield create_application(workspace, token).test_client()


def read_labels(directory, field):
    """Return each stored song's current bird or theme by id, as other commands see it."""
    events = station.read_events(directory)
    if field == "theme":
        return {event.id: event.theme and event.theme.name for event in events}
    return {event.id: event.individual for event in events}
