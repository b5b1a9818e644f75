"""The activity detector's segment boundaries, for given sequences of scores."""

import numpy as np
import pytest

from station.detection.activity import ActivityDetector
from station.detection.band_energy import DECISION_HOP_SAMPLES, BandEnergyDetector
from station.dsp.ring_buffer import RingBuffer
from station.dsp.stft import StftBand

BAND = StftBand.from_frequencies(1000, 10_000)
STEP_COUNT = 400
LOUD_SCORE = 30
FAINT_SCORE = 6


class DetectorHarness:
    """An activity detector whose band energy detector returns `scores`."""

    def __init__(self):
        self.scores = np.zeros(STEP_COUNT)
        self.ring_buffer = RingBuffer(1, STEP_COUNT * DECISION_HOP_SAMPLES)
        self.detector = ActivityDetector(self.ring_buffer, BAND, 1)

    def advance_to(self, step, **options):
        self.ring_buffer.write(np.zeros((1, step * DECISION_HOP_SAMPLES - self.ring_buffer.end), np.float32))
        return list(self.detector.detect_segments(**options))


@pytest.fixture
def harness(monkeypatch):
    harness = DetectorHarness()

    def process_block(energy_detector, powers):
        start_step = energy_detector.step_count
        energy_detector.step_count += powers.shape[1] * BAND.n_fft // DECISION_HOP_SAMPLES
        return harness.scores[start_step : energy_detector.step_count]

    monkeypatch.setattr(BandEnergyDetector, "process_block", process_block)
    return harness


def get_step_ranges(segments):
    return [
        (segment.start_sample / DECISION_HOP_SAMPLES, segment.stop_sample / DECISION_HOP_SAMPLES)
        for segment in segments
    ]


@pytest.mark.parametrize(("score", "expected_steps"), [(LOUD_SCORE, (92, 122)), (FAINT_SCORE, (76, 132))])
def test_a_segment_is_reported_after_the_hangover_with_its_margins(harness, score, expected_steps):
    harness.scores[100:120] = score
    assert harness.advance_to(131) == []
    assert harness.detector.samples_until_next_decision == DECISION_HOP_SAMPLES
    assert get_step_ranges(harness.advance_to(132)) == [expected_steps]


@pytest.mark.parametrize(
    ("score", "active_steps", "gap_steps", "expected_count"),
    [
        (LOUD_SCORE, 5, 11, 1),
        (LOUD_SCORE, 5, 12, 2),
        (FAINT_SCORE, 11, 12, 2),
        (FAINT_SCORE, 10, 17, 1),  # a fragment has a longer hangover
        (FAINT_SCORE, 10, 18, 2),
    ],
)
def test_a_gap_of_the_hangover_separates_segments(harness, score, active_steps, gap_steps, expected_count):
    harness.scores[100 - active_steps : 100] = score
    harness.scores[100 + gap_steps : 105 + gap_steps] = score
    assert len(harness.advance_to(200)) == expected_count


@pytest.mark.parametrize(
    ("peak_score", "later_score", "expected_last_step"),
    [(FAINT_SCORE, 0.5, 119), (FAINT_SCORE, 1.2, 128), (LOUD_SCORE, 1.2, 119), (LOUD_SCORE, 1.6, 128)],
)
def test_only_a_retrigger_restarts_the_hangover(harness, peak_score, later_score, expected_last_step):
    harness.scores[100:120] = peak_score
    harness.scores[128] = later_score
    (segment,) = harness.advance_to(200)
    assert segment.activity_stop_sample == (expected_last_step + 1) * DECISION_HOP_SAMPLES


def test_a_segment_below_the_minimum_total_score_is_discarded(harness):
    harness.scores[100:103] = 0.3
    assert harness.advance_to(200, is_end_of_stream=True) == []


def test_continuous_activity_is_reported_periodically_and_at_the_end_of_the_stream(harness):
    harness.scores[100:] = LOUD_SCORE
    segments = harness.advance_to(STEP_COUNT, is_end_of_stream=True)
    assert get_step_ranges(segments) == [(92, 209), (92, 317), (92, 400)]
    assert [segment.has_ended for segment in segments] == [False, False, True]


def test_a_stream_shorter_than_the_warm_up_is_processed_at_its_end(harness):
    harness.scores[:10] = LOUD_SCORE
    assert harness.advance_to(40) == []
    assert get_step_ranges(harness.advance_to(40, is_end_of_stream=True)) == [(0, 12)]


def test_a_reopened_segment_ends_again_after_another_hangover(harness):
    harness.scores[100:120] = LOUD_SCORE
    (segment,) = harness.advance_to(132)
    harness.detector.reopen_segment(segment, 130 * DECISION_HOP_SAMPLES)
    assert harness.advance_to(142) == []
    assert get_step_ranges(harness.advance_to(143)) == [(84, 133)]
