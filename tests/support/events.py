"""Events and stores with a known truth, made without any audio. Events and runs are JSON dictionaries."""

import csv
import itertools
import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import msgspec

from station.config.schema import Config
from station.core.events import Clock, Ellipse, Match, Position, SongEvent, Temperature
from station.detection.speech_screen import ScreenedAudio
from station.pipeline.deployment import Deployment
from station.storage.clip_store import ClipStore
from station.storage.event_store import EventStore
from station.storage.records import Record, Run, Snapshot
from support.scenes import SURVEYED_ARRAY, generate_song

DAWN = datetime(2027, 1, 4, 9, tzinfo=UTC)
ORIGIN = {"latitude": -34.84, "longitude": -58.14, "bearing_deg": 0}
MARKUP = '=<img src=x onerror="document.title=1">$\\x$'
_song_numbers = itertools.count()


def make_snapshot(station="rig", site="meadow"):
    """Return the deployment record of the surveyed square array."""
    config = {"station": {"id": station, "site": site}, "array": SURVEYED_ARRAY | {"origin": ORIGIN}}
    deployment = Deployment.from_config(msgspec.convert(config, Config), {})
    return msgspec.to_builtins(Snapshot.from_deployment(deployment))


DEPLOYMENT_ID = make_snapshot()["id"]


def make_event(start_s, position_m, theme=None, species=None, **changes):
    """Return a song of 2 s that starts `start_s` after DAWN, at (x, y) or unlocated."""
    position = position_m and Position(
        x=position_m[0],
        y=position_m[1],
        z=1.0,
        error_m=0.4,
        ellipse=Ellipse(major_m=0.5, minor_m=0.2, azimuth_deg=30),
        height_error_m=1.0,
        height_assumed=True,
        latitude=ORIGIN["latitude"],
        longitude=ORIGIN["longitude"],
    )
    event = SongEvent(
        schema=1,
        id=f"song{next(_song_numbers)}",
        station="rig",
        site="meadow",
        deployment=DEPLOYMENT_ID,
        source="run",
        time=DAWN + timedelta(seconds=start_s),
        start_s=start_s,
        end_s=start_s + 2,
        band_hz=(2000, 7000),
        snr_db=15.0,
        position=position,
        bearing=None,
        unlocated=None,
        evidence=None,
        temperature=Temperature(celsius=20, error_c=1),
        theme=theme and Match(name=theme, nearest=theme, score=0.9),
        species=species and Match(name=species, nearest=species, score=0.9),
        library_revision=1,
        individual=None,
        clock=_make_clock(start_s, trusted=True),
    )
    return json.loads(json.dumps(event.to_dict() | changes))


def make_run(start_s, duration_s, ended_by="the station was stopped", run_id="run", trusted=True):
    """Return a capture run that starts `start_s` after DAWN."""
    run = Run(
        id=run_id,
        station="rig",
        deployment=DEPLOYMENT_ID,
        time=DAWN + timedelta(seconds=start_s),
        clock=_make_clock(start_s, trusted),
        seconds=duration_s,
        dropouts=0,
        ended_by=ended_by,
        revision=0,
    )
    return msgspec.to_builtins(run)


def make_bout(start_s, position_m, *themes, count=8, every_s=10, **changes):
    """Return songs from one perch that cycle through `themes`."""
    return [
        make_event(start_s + index * every_s, position_m, themes[index % len(themes)], **changes)
        for index in range(count)
    ]


def write_events(path, events):
    """Write JSON Lines, and return `path`."""
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def write_store(directory, events, runs=(), clips=0):
    """Write a storage directory, with a clip for each of the first `clips` events, and return it."""
    directory.mkdir(exist_ok=True)
    with EventStore(directory, writing=True) as store:
        store.put_records([Record.from_dict("deployment", make_snapshot())])
        store.put_records(Record.from_dict("run", run) for run in runs)
        store.put_records(Record.from_dict("song", event) for event in events)
    with closing(ClipStore(directory, 100)) as clip_store:
        for index, event in enumerate(events[:clips]):
            clip_store.add_song(msgspec.convert(event, SongEvent), ScreenedAudio(generate_song(index % 3)))
    return directory


def read_stored(directory, kind="song"):
    """Return the stored JSON of each record of a kind, in order."""
    with EventStore(directory) as store:
        return [
            json.loads(record.content) for record in store.select_records("kind = ? ORDER BY number", kind)
        ]


def read_csv(path):
    """Return the rows of an exported CSV file as dictionaries."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def _make_clock(start_s, trusted):
    source = "network" if trusted else None
    return Clock(boot="boot", uptime_s=100 + start_s, sample=0, trusted=trusted, source=source)
