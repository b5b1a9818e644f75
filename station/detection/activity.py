"""Activity detection: group the band energy detector's scores into segments, with a hangover.

A segment holds the songs of one or more birds between two silences.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.detection.band_energy import DECISION_HOP_SAMPLES, BandEnergyDetector
from station.dsp.frame_cache import FrameCache
from station.dsp.ring_buffer import RingBuffer
from station.dsp.stft import StftBand, compute_power

FRAME_CACHE_SAMPLES = 6 * SAMPLE_RATE_HZ  # covers most segments, in 2 MB for four channels


@dataclass(frozen=True, kw_only=True)
class ActivityParameters:
    """Parameters of the activity detector. Steps (46 ms) and scores are those of `BandEnergyDetector`.

    `fragment_hangover_steps` is the longest hangover that still reports a song within 1 s. The other values
    were tuned on rendered scenes and the real recordings of docs/measurements.md.
    """

    hangover_s: float = 0.57  # a longer silence ends a segment; this dominates the station's latency
    idle_block_steps: int = 16  # live; the longest wait that still reports a short call within 1 s
    pre_roll_steps: int = 8  # a song starts before it crosses the threshold
    post_roll_steps: int = 2
    report_interval_steps: int = 108  # a segment that continues is reported every 5 s
    min_total_score: float = 1.0  # a segment with a lower sum of scores is discarded
    faint_peak_score: float = 10.0  # below this peak, much of a song may be under the threshold
    faint_pre_roll_steps: int = 24
    max_fragment_steps: int = 10  # a faint segment this short may be only the loudest notes of a song
    fragment_hangover_steps: int = 18
    retrigger_delay_steps: int = 3  # after a longer silence, only a retrigger restarts the hangover
    retrigger_score: float = 1.5  # a higher score retriggers
    retrigger_peak_fraction: float = 0.14  # as does a score above this fraction of the segment's peak

    @property
    def hangover_steps(self) -> int:
        """`hangover_s`, rounded down to steps."""
        return int(self.hangover_s * SAMPLE_RATE_HZ / DECISION_HOP_SAMPLES)


ACTIVITY_PARAMETERS = ActivityParameters()


@dataclass(frozen=True, kw_only=True)
class ActivitySegment:
    """A range of the stream that contains activity, including its pre-roll and post-roll."""

    start_sample: int
    stop_sample: int
    has_ended: bool  # otherwise it is reported again later, with the same start
    activity_stop_sample: int  # the end of its last active step
    noise_floor: FloatArray  # shape (channels, bins from 0 Hz)


class ActivityDetector:
    """Finds the activity segments of the stream that the caller writes to `ring_buffer`."""

    def __init__(
        self,
        ring_buffer: RingBuffer,
        band: StftBand,
        channel_count: int,
        *,
        parameters: ActivityParameters = ACTIVITY_PARAMETERS,
    ) -> None:
        self.frame_cache = FrameCache(band, FRAME_CACHE_SAMPLES)
        self._ring_buffer = ring_buffer
        self._parameters = parameters
        self._energy_detector = BandEnergyDetector(band, channel_count)
        self._noise_floor = self._energy_detector.noise_floor
        self._start_step: int | None = None  # None unless a segment is open
        self._last_active_step = 0
        self._last_report_step = 0
        self._active_step_count = 0
        self._total_score = 0.0
        self._peak_score = 0.0

    @property
    def samples_until_next_decision(self) -> int:
        """The number of further samples that may accumulate without delaying a song beyond 1 s."""
        if self._start_step is None:
            block_samples = self._parameters.idle_block_steps * DECISION_HOP_SAMPLES
            return block_samples - self._ring_buffer.end % block_samples
        decision_sample = (self._last_active_step + self._hangover_steps + 1) * DECISION_HOP_SAMPLES
        return max(1, decision_sample - self._ring_buffer.end)

    def detect_segments(self, *, is_end_of_stream: bool = False) -> Iterator[ActivitySegment]:
        """Process the new samples of the ring buffer, and yield each segment that ends or is due a report."""
        energy_detector = self._energy_detector
        available_steps = self._ring_buffer.end // DECISION_HOP_SAMPLES
        if energy_detector.step_count == 0:
            warm_up_steps = energy_detector.parameters.warm_up_steps
            if available_steps < (1 if is_end_of_stream else warm_up_steps):
                return
            energy_detector.initialize_statistics(self._read_steps(0, min(available_steps, warm_up_steps)))
        while energy_detector.step_count < available_steps:
            start_step = energy_detector.step_count
            stop_step = min(available_steps, start_step + energy_detector.steps_until_update)
            self._noise_floor = energy_detector.noise_floor  # before this block can update it
            spectra = self.frame_cache.transform_block(self._read_steps(start_step, stop_step))
            scores = energy_detector.process_block(compute_power(spectra))
            if self._start_step is not None or np.any(scores):
                for step, score in enumerate(scores.tolist(), start_step):
                    yield from self._process_step(step, score)
        if is_end_of_stream:
            yield from self._report_segment(self._ring_buffer.end, has_ended=True)

    def reopen_segment(self, segment: ActivitySegment, activity_stop_sample: int) -> None:
        """Reopen the segment that has just ended, because a song in it continues below the threshold."""
        self._start_step = segment.start_sample // DECISION_HOP_SAMPLES
        self._last_active_step = max(self._last_active_step + 1, activity_stop_sample // DECISION_HOP_SAMPLES)

    @property
    def _is_faint(self) -> bool:
        return self._peak_score < self._parameters.faint_peak_score

    @property
    def _is_fragment(self) -> bool:
        is_short = self._active_step_count <= self._parameters.max_fragment_steps
        return is_short and self._is_faint and self._total_score >= self._parameters.min_total_score

    @property
    def _hangover_steps(self) -> int:
        parameters = self._parameters
        return parameters.fragment_hangover_steps if self._is_fragment else parameters.hangover_steps

    def _read_steps(self, start_step: int, stop_step: int) -> FloatArray:
        return self._ring_buffer.read(start_step * DECISION_HOP_SAMPLES, stop_step * DECISION_HOP_SAMPLES)

    def _process_step(self, step: int, score: float) -> Iterator[ActivitySegment]:
        parameters = self._parameters
        if score > self._get_score_threshold(step):
            if self._start_step is None:
                self._open_segment(step)
            self._last_active_step = step
            self._active_step_count += 1
            self._total_score += score
            self._peak_score = max(self._peak_score, score)

        current_sample = (step + 1) * DECISION_HOP_SAMPLES
        if step - self._last_active_step >= self._hangover_steps:
            yield from self._report_segment(current_sample, has_ended=True)
        elif step - self._last_report_step >= parameters.report_interval_steps:
            self._last_report_step = step
            yield from self._report_segment(current_sample, has_ended=False)

    def _get_score_threshold(self, step: int) -> float:
        """Return 0, except during the hangover, which a noise transient must not restart."""
        parameters = self._parameters
        if self._start_step is None or step - self._last_active_step <= parameters.retrigger_delay_steps:
            return 0
        return min(parameters.retrigger_score, parameters.retrigger_peak_fraction * self._peak_score)

    def _open_segment(self, step: int) -> None:
        self._start_step = step
        self._last_report_step = step
        self._active_step_count = 0
        self._total_score = 0.0
        self._peak_score = 0.0

    def _report_segment(self, current_sample: int, *, has_ended: bool) -> Iterator[ActivitySegment]:
        parameters = self._parameters
        start_step = self._start_step
        if has_ended:
            self._start_step = None
        if start_step is None or self._total_score < parameters.min_total_score:
            return
        # Much of a faint song may be below the threshold, so it gets a long pre-roll and all of the hangover.
        pre_roll_steps = parameters.faint_pre_roll_steps if self._is_faint else parameters.pre_roll_steps
        activity_stop_sample = (self._last_active_step + 1) * DECISION_HOP_SAMPLES
        stop_sample = current_sample
        if has_ended and not self._is_faint:
            post_roll_samples = parameters.post_roll_steps * DECISION_HOP_SAMPLES
            stop_sample = min(current_sample, activity_stop_sample + post_roll_samples)
        yield ActivitySegment(
            start_sample=max(0, start_step - pre_roll_steps) * DECISION_HOP_SAMPLES,
            stop_sample=stop_sample,
            has_ended=has_ended,
            activity_stop_sample=activity_stop_sample,
            noise_floor=self._noise_floor,
        )
