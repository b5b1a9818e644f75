"""The daemon: capture audio, and store and publish each song and each gap in listening."""

import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing

from station.audio.capture import AudioCapture, BufferOverrunError, CaptureStoppedError, build_capture_command
from station.config.schema import Config
from station.core.events import SongEvent
from station.daemon.clock import ClockSynchronizer, get_uptime_s
from station.daemon.deferred_identifier import DeferredIdentifier
from station.daemon.maintenance import BUSY_INTERVAL_S, Maintenance
from station.daemon.notifications import notify_systemd
from station.daemon.publisher import Publisher, create_connection
from station.daemon.run_log import RunLog
from station.daemon.schedule import is_scheduled
from station.daemon.song_writer import SongWriter
from station.daemon.status import DEFER_BACKLOG_S, StatusReporter
from station.daemon.status_recorder import StatusRecorder
from station.daemon.thermometer import create_thermometer
from station.ingestion.history import resolve_stored_site
from station.mqtt.payloads import Status
from station.pipeline.event_builder import Conditions, Detection, EventBuilder
from station.pipeline.pipeline import Pipeline
from station.storage.audio_sampler import RandomAudioSampler
from station.storage.clip_writer import ClipWriter
from station.storage.failover import FailoverEventStore
from station.storage.records import Record, Snapshot, StopReason

ACKNOWLEDGEMENT_POLL_INTERVAL_S = 0.05
READ_TIMEOUT_S = 1.0  # above the longest block
CAPTURE_RETRY_INTERVAL_S = 2.0
SHUTDOWN_FLUSH_TIMEOUT_S = 0.5  # for the last acknowledgements


class Daemon(ExitStack):
    """The capture loop. Leaving its context closes the stores and the broker connection."""

    def __init__(
        self, config: Config, stop_event: threading.Event, capture_command: Sequence[str] | None = None
    ) -> None:
        """`capture_command` replaces the capture process with one that writes the same protocol."""
        super().__init__()
        self._config = config
        self._stop_event = stop_event
        self._capture_command = capture_command or build_capture_command(config)
        connection = create_connection(config)
        storage = self.enter_context(closing(FailoverEventStore(config)))
        self._clip_writer = self.enter_context(closing(ClipWriter(config.storage)))
        identifier = self.enter_context(closing(DeferredIdentifier(config)))
        self._read_thermometer = create_thermometer(config.thermometer, connection, stop_event)
        config = resolve_stored_site(config)
        self._builder = EventBuilder(config, identifier)
        deployment = self._builder.deployment
        self._clock = ClockSynchronizer(config.clock.rtc)
        self._publisher = Publisher(config, storage, connection)
        self._reporter = StatusReporter(config, deployment.id, connection)
        self._run_log = RunLog(self._publisher, self._clock, config.station.id, deployment.id)
        self._song_writer = SongWriter(self._builder, storage, self._publisher, self._clip_writer)
        self._maintenance = Maintenance(
            storage=storage,
            publisher=self._publisher,
            song_writer=self._song_writer,
            clip_writer=self._clip_writer,
            identifier=identifier,
            array_checker=self._builder.array_checker,
            clock=self._clock,
            reporter=self._reporter,
            status_recorder=self.enter_context(closing(StatusRecorder(config, self._reporter, storage))),
        )
        self._publisher.put_record(Record.from_value(Snapshot.from_deployment(deployment)))
        if connection:
            connection.start()
            self.callback(connection.close)
        self._maintenance.run_periodic_tasks()
        notify_systemd("READY=1")

    @property
    def status(self) -> Status:
        """The current status, without the delivery fields."""
        return self._reporter.status

    def capture_songs(self) -> Iterator[SongEvent]:
        """Yield each song once it is stored, until the stop event is set."""
        while not self._stop_event.is_set():
            if self._is_scheduled():
                yield from self._capture_runs()
            else:
                self._reporter.update_status(state="resting", problem=None, bad_channels={})
                self._run_log.record_gap(StopReason.SCHEDULE)
            self._idle_until(self._stop_event.is_set, CAPTURE_RETRY_INTERVAL_S)
        self._run_log.record_gap(StopReason.STOPPED)
        notify_systemd("STOPPING=1")
        self._idle_until(lambda: not self._publisher.is_sending, SHUTDOWN_FLUSH_TIMEOUT_S)

    def _capture_runs(self) -> Iterator[SongEvent]:
        """Open the device. An overload ends only the run: its backlog is skipped, and another run starts."""
        with closing(AudioCapture(self._capture_command, self._config.capture_channel_count)) as capture:
            while True:
                reason = yield from self._capture_run(capture)
                if reason is not StopReason.OVERLOAD:
                    return
                self._reporter.update_status(shed_s=round(self.status.shed_s + capture.skip_backlog(), 1))

    def _capture_run(self, capture: AudioCapture) -> Generator[SongEvent, None, StopReason]:
        run = self._run_log.start_run(capture)
        pipeline = Pipeline(self._builder, run.source)
        sampler = RandomAudioSampler(self._config.storage.minutes_per_day)
        is_overloaded = False
        detail = ""
        try:
            while not self._stop_event.is_set() and self._is_scheduled():
                min_sample_count = pipeline.samples_until_next_decision if run.has_audio else 1
                block = capture.read_block(self._limit_wait_s(READ_TIMEOUT_S), min_sample_count)
                is_overloaded = capture.backlog_s > DEFER_BACKLOG_S
                if block.size:
                    self._run_log.record_progress(run)
                    self._reporter.observe_block(block, capture.dropout_count)
                    self._reporter.update_status(backlog_s=round(capture.backlog_s, 1))
                    minute = sampler.process_block(block)
                    if minute:
                        self._clip_writer.add_minute(run.source.id, minute)
                self._maintenance.run_periodic_tasks(is_overloaded=is_overloaded)
                conditions = self._get_conditions(is_overloaded)
                yield from self._store_detections(pipeline.process_block(block, conditions), is_overloaded)
            reason = StopReason.STOPPED if self._stop_event.is_set() else StopReason.SCHEDULE
        except BufferOverrunError:
            reason = StopReason.OVERLOAD
        except CaptureStoppedError as error:
            reason = StopReason.RECORDER_FAILURE
            detail = f"{self._config.audio.device!r} {error}"
            self._reporter.update_status(
                state="no_recorder", problem=reason.describe(detail), bad_channels={}
            )
        self._run_log.record_end(run, reason, detail)
        yield from self._store_detections(pipeline.flush(self._get_conditions(is_overloaded)), is_overloaded)
        return reason

    def _store_detections(self, detections: list[Detection], is_overloaded: bool) -> list[SongEvent]:
        self._song_writer.store_detections(detections, with_clips=not is_overloaded)
        return [detection.event for detection in detections]

    def _get_conditions(self, is_overloaded: bool) -> Conditions:
        return Conditions(
            temperature=self._read_thermometer() or self._config.array.temperature,
            defers_identification=is_overloaded,
            allows_new_individuals=self._song_writer.allows_new_individuals,
        )

    def _idle_until(self, is_done: Callable[[], bool], timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while not is_done() and time.monotonic() < deadline:
            self._maintenance.run_periodic_tasks()
            if not is_done():
                time.sleep(self._limit_wait_s(BUSY_INTERVAL_S))

    def _limit_wait_s(self, wait_s: float) -> float:
        return ACKNOWLEDGEMENT_POLL_INTERVAL_S if self._publisher.is_sending else wait_s

    def _is_scheduled(self) -> bool:
        """Without a trusted time, the station always listens."""
        now = self._clock.convert_to_time(get_uptime_s())
        return not self._clock.reference or is_scheduled(
            self._config.schedule, self._config.array.origin, now
        )
