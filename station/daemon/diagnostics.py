"""Check each part of a station, and give the remedy for each failure."""

import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from queue import Empty

import msgspec
from paho.mqtt.enums import MQTTProtocolVersion

from station.config.schema import Config
from station.core.channel_faults import ChannelFaultKind
from station.core.database import STORAGE_ERRORS, list_damaged_copies
from station.core.errors import InputError
from station.core.timestamps import format_utc_timestamp
from station.daemon.access import find_access_problems, find_service_user
from station.daemon.clock import ClockSynchronizer, get_uptime_s
from station.daemon.findings import Finding
from station.daemon.id_monitor import StationIdMonitor
from station.daemon.levels import read_levels
from station.daemon.status import LevelReport, Levels
from station.daemon.tap_test import TIMEOUT_PER_MICROPHONE_S, find_tapped_channels
from station.identification.identifier import SongIdentifier
from station.identification.library import Library
from station.ingestion.history import resolve_stored_site
from station.mqtt.client import NO_CONNACK_PROBLEM, MqttConnection, Session, format_topic
from station.mqtt.outbox import describe_refusal
from station.mqtt.payloads import Status
from station.pipeline.array_check import REPLAYED_RECORD_COUNT
from station.pipeline.event_builder import EventBuilder
from station.storage.clip_store import ClipStore
from station.storage.clip_writer import MIN_FREE_FOR_CLIPS_BYTES
from station.storage.delivery import DeliveryLog
from station.storage.event_store import EventStore
from station.storage.paths import CLIPS_FILENAME, STORE_FILENAME, get_library_path, list_database_paths
from station.storage.records import RECORD_TYPES, Snapshot

BROKER_TIMEOUT_S = 6.0
POLL_INTERVAL_S = 0.05
RETAINED_STATUS_DELAY_S = 1.0  # MQTT does not report that a topic has no retained message
CHANNEL_REMEDIES = {
    ChannelFaultKind.DEAD: "check its cable, its gain and phantom power",
    ChannelFaultKind.CLIPPING: "turn its gain down",
    ChannelFaultKind.DUPLICATE: "unlink the inputs on the recorder, and check audio.channels",
}
CHECK_ERRORS = (InputError, *STORAGE_ERRORS)


def monitor_levels(config: Config, duration_s: float, show_levels: Callable[[Levels], None]) -> LevelReport:
    """Pass each interval's levels to `show_levels`. Return the last report, with the last levels."""
    last_report = LevelReport(status=Status(state="starting"))
    for report in read_levels(config, duration_s):
        if report.levels_dbfs:
            show_levels(report.levels_dbfs)
        last_report = replace(report, levels_dbfs=report.levels_dbfs or last_report.levels_dbfs)
    return last_report


def run_checks(
    config: Config, report: LevelReport, config_path: Path | None, *, with_taps: bool
) -> Iterator[Finding]:
    """Yield a finding per check. `report` comes from `monitor_levels`."""
    status = report.status
    yield from _check_recorder(report)
    if with_taps:
        yield _check_order(config, status)
    elif config.array.microphones:
        yield Finding.from_success(
            "order", "not checked; run station doctor --tap whenever cables have been unplugged"
        )
    checks: dict[str, Callable[[], Finding]] = {
        "models": lambda: _check_models(config),
        "array": lambda: _check_array(config, status),
        "disk": lambda: _check_disk(config, config_path),
        "store": lambda: _check_store(config, status),
        "clock": lambda: _check_clock(config),
        "broker": lambda: _check_broker(config, status),
    }
    for name, check in checks.items():
        try:
            yield check()
        except CHECK_ERRORS as error:
            yield Finding.from_problem(name, str(error), "check that file and its permissions")


def _check_recorder(report: LevelReport) -> Iterator[Finding]:
    status = report.status
    if status.state == "resting":
        yield Finding.from_success("recorder", "not checked, since the daemon is outside its schedule")
    elif status.state != "listening":
        cause, _, remedy = (status.problem or "no audio has arrived yet; try again").rpartition("; ")
        yield Finding.from_failure("recorder", cause, remedy)
    else:
        yield Finding.from_success(
            "recorder", "the daemon is listening" if status.deployment else "audio arrives"
        )
        for number, (rms_dbfs, peak_dbfs) in enumerate(report.levels_dbfs, 1):
            fault = report.channel_faults.get(number)
            levels = f"{rms_dbfs:.0f} dB, peaks at {peak_dbfs:.0f} dB"
            if fault:
                yield Finding.from_failure(
                    f"microphone {number}", f"{fault}: {levels}", CHANNEL_REMEDIES[fault.kind]
                )
            else:
                yield Finding.from_success(f"microphone {number}", levels)


def _check_order(config: Config, status: Status) -> Finding:
    if status.state != "listening":
        return Finding.from_failure(
            "order", "no audio arrives", "connect the recorder, or stop a resting daemon"
        )
    microphone_count = len(config.array.microphones)
    reports = read_levels(config, microphone_count * TIMEOUT_PER_MICROPHONE_S)
    with closing(reports):
        channels = find_tapped_channels(config.array, (report.levels_dbfs for report in reports))
    if len(channels) < microphone_count:
        description = f"no taps were detected for microphone {len(channels) + 1}"
        return Finding.from_failure("order", description, "check its cable and gain, and tap its body firmly")
    if channels == sorted(channels):
        return Finding.from_success("order", "each microphone is on its own cable")
    description = ", ".join(
        f"microphone {index + 1} is on the cable of {channel + 1}"
        for index, channel in enumerate(channels)
        if index != channel
    )
    configured = config.audio.channels or range(1, microphone_count + 1)
    remedy = f"swap the cables back, or set audio.channels to {[configured[channel] for channel in channels]}"
    return Finding.from_failure("order", description, remedy)


def _open_store(config: Config) -> EventStore:
    """Return the station's store for reading, or an empty one if it is absent or cannot be opened."""
    with suppress(*CHECK_ERRORS):  # the store check reports that
        if (config.storage.directory / STORE_FILENAME).exists():
            return EventStore(config.storage.directory)
    return EventStore(None)


@lru_cache(1)  # three checks need it, and it loads every model
def _load_event_builder(config: Config) -> EventBuilder:
    """Return a builder with the daemon's models, and so with its deployment id."""
    with closing(Library(None)) as empty_library:
        return EventBuilder(resolve_stored_site(config), SongIdentifier(config, empty_library))


def _check_models(config: Config) -> Finding:
    _load_event_builder(config)
    name_count = 0
    if get_library_path(config.storage.directory).exists():
        with closing(Library(config.storage.library)) as library:
            name_count = len(library.list_entries())
    return Finding.from_success("models", f"all load; the library has {name_count} names")


def _check_array(config: Config, status: Status) -> Finding:
    if not config.array.microphones:
        return Finding.from_success("array", "array.microphones is not set, so songs have no position")
    if status.array_problem:
        return Finding.from_problem("array", status.array_problem)
    with _open_store(config) as store:
        songs = store.list_recent_songs(REPLAYED_RECORD_COUNT)
    if not songs:
        return Finding.from_success("array", "not checked, since no songs are stored yet")
    builder = _load_event_builder(config)
    assert builder.array_checker
    if not status.deployment:  # a running daemon has a longer history
        builder.array_checker.replay_events(songs, builder.deployment.id)
    fault = builder.array_checker.fault
    if fault:
        return Finding.from_failure("array", fault.cause, fault.remedy)
    song_count = sum(song.deployment == builder.deployment.id for song in songs)
    return Finding.from_success("array", f"no fault shows in the last {song_count} songs of this config")


def _check_disk(config: Config, config_path: Path | None) -> Finding:
    for cause, remedy in find_access_problems(config, find_service_user(config_path)):
        return Finding.from_failure("disk", cause, remedy)
    directory = config.storage.directory.absolute()
    existing = next(path for path in (directory, *directory.parents) if path.exists())
    free_bytes = shutil.disk_usage(existing).free
    description = f"{free_bytes / 1e9:.1f} GB free in {existing}"
    if free_bytes < MIN_FREE_FOR_CLIPS_BYTES:
        return Finding.from_failure("disk", description, "make a backup, and free some space")
    return Finding.from_success("disk", description)


def _check_store(config: Config, status: Status) -> Finding:
    if status.storage_problem:
        return Finding.from_failure("store", status.storage_problem, "see the daemon's log")
    directory = config.storage.directory
    for path in list_database_paths(directory):
        for copy in list_damaged_copies(path):
            return Finding.from_failure("store", f"{copy} was set aside", "run station salvage")
    if (directory / CLIPS_FILENAME).exists():
        ClipStore(directory).close()
    if not (directory / STORE_FILENAME).exists():
        return Finding.from_success("store", "none has been created yet")
    with EventStore(directory) as store:
        valid_count = store.scan_records()
        damaged_numbers = store.list_damaged_numbers()
    if damaged_numbers:
        description = f"{len(damaged_numbers)} damaged record(s), such as number {damaged_numbers[0]}"
        return Finding.from_failure("store", description, "run station salvage")
    return Finding.from_success("store", f"all {valid_count} records are valid")


def _check_clock(config: Config) -> Finding:
    clock = ClockSynchronizer(config.clock.rtc)
    with _open_store(config) as store:
        clock.update_reference(store)
    now = format_utc_timestamp(clock.convert_to_time(get_uptime_s()))
    if clock.reference:
        return Finding.from_success("clock", f"{now} ({clock.reference.source})")
    remedy = "set the time with station clock, join a network, or set clock.rtc"
    return Finding.from_failure("clock", f"{now}, which is not from a trusted source", remedy)


def _check_broker(config: Config, status: Status) -> Finding:
    if not config.mqtt:
        return Finding.from_success("broker", "none is set, so songs are only stored")
    problem = status.id_problem or status.broker_problem
    if problem:
        return Finding.from_problem("broker", problem)
    address = "{}:{}".format(*config.mqtt.address)
    # The daemon's own client id would disconnect it.
    with closing(MqttConnection(config.mqtt, f"chingolo{uuid.uuid4().hex[:15]}")) as connection:
        id_monitor = StationIdMonitor(config, connection, with_retained=True)
        connection.start()
        deadline = time.monotonic() + BROKER_TIMEOUT_S
        while not (connection.session or connection.problem) and time.monotonic() < deadline:
            time.sleep(POLL_INTERVAL_S)
        session = connection.session
        if not session:
            problem = connection.problem or NO_CONNACK_PROBLEM
            return Finding.from_problem("broker", f"{address} {problem}")
        time.sleep(RETAINED_STATUS_DELAY_S)
        conflict = id_monitor.find_conflict()
        if conflict:
            return Finding.from_problem("broker", conflict.problem)
        if session.client.protocol is not MQTTProtocolVersion.MQTTv5:
            return Finding.from_success(
                "broker", f"{address} accepts the station; it lacks MQTT 5, so its ACL is not checked"
            )
        return _check_topics(config, session, address)


def _check_topics(config: Config, session: Session, address: str) -> Finding:
    """MQTT cannot query an ACL, so the last record of each kind is sent again, which subscribers allow."""
    payloads = {}
    with _open_store(config) as store:
        for kind, record_type in RECORD_TYPES.items():
            record = store.find_last_record(record_type)
            if record and record.value.station == config.station.id:
                payloads[kind] = DeliveryLog(store).format_payload(record)
    if not payloads:
        deployment = _load_event_builder(config).deployment
        payloads["deployment"] = msgspec.json.encode(Snapshot.from_deployment(deployment))
    for kind, payload in payloads.items():
        topic = format_topic(config.station.id, kind)
        session.publish(topic, payload)
        try:
            _, reason = session.acknowledgements.get(timeout=BROKER_TIMEOUT_S)
        except Empty:
            return Finding.from_failure(
                "broker", f"{address} does not acknowledge {topic}", "check the broker's log and ACL"
            )
        if reason.is_failure:
            return Finding.from_problem("broker", describe_refusal(topic, reason))
    return Finding.from_success("broker", f"{address} accepts the station's {', '.join(payloads)} messages")
