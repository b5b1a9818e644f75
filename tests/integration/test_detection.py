"""Song detection and interference rejection on rendered scenes, through the entire pipeline."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from station.core.constants import SAMPLE_RATE_HZ
from station_tools.synthesis.propagation import generate_background_noise
from support.pipeline import run_pipeline, run_pipeline_in_blocks
from support.scenes import (
    PERCHES_M,
    compute_position_error_m,
    generate_song,
    record_scene,
    record_three_birds,
    synthesize_speech,
)


def create_time_axis(duration_s):
    return np.arange(int(duration_s * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ


def synthesize_whistle(duration_s, start_hz, end_hz):
    frequencies_hz = np.linspace(start_hz, end_hz, int(duration_s * SAMPLE_RATE_HZ))
    phase = 2 * np.pi * np.cumsum(frequencies_hz) / SAMPLE_RATE_HZ
    return np.sin(phase) * np.hanning(len(phase)) ** 0.2


def synthesize_harmonics(f0_hz, harmonic_count):
    phase = 2 * np.pi * np.cumsum(f0_hz) / SAMPLE_RATE_HZ
    return sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, harmonic_count + 1))


def synthesize_barks():
    times_s = create_time_axis(0.25)
    bark = synthesize_harmonics(450 - 600 * times_s, 11) * np.hanning(len(times_s))
    return np.tile(np.r_[bark, np.zeros(SAMPLE_RATE_HZ // 4)], 3)


def synthesize_engine():
    times_s = create_time_axis(7)
    return synthesize_harmonics(90 + 5 * np.sin(times_s), 59) * np.hanning(len(times_s)) ** 0.3


def synthesize_cricket():
    times_s = create_time_axis(3)
    return np.sin(2 * np.pi * 4600 * times_s) * np.sin(np.pi * 30 * times_s) ** 4 * (times_s % 0.5 < 4 / 30)


def test_each_song_gives_one_event_with_its_onset_and_duration():
    events = run_pipeline(record_three_birds())
    assert len(events) == 3
    for index, event in enumerate(events):
        expected_duration_s = len(generate_song(index, 1)) / SAMPLE_RATE_HZ
        assert event["start_s"] == pytest.approx(2 + 4 * index, abs=0.1)
        assert event["end_s"] - event["start_s"] == pytest.approx(expected_duration_s, abs=0.2)


@settings(max_examples=5)
@given(st.integers(300, 400_000))
def test_events_are_independent_of_the_block_size(block_samples):
    expected_events = run_pipeline_in_blocks(record_three_birds(), 2**16)
    assert len(expected_events) == 3
    assert run_pipeline_in_blocks(record_three_birds(), block_samples) == expected_events


@pytest.mark.parametrize("offset_s", [0.37, 5.0, 11.11])
def test_events_are_independent_of_the_start_of_the_file(offset_s):
    audio = record_scene([(26, 0.5 * generate_song(4), PERCHES_M[0])], 30)
    audio[:, : 10 * SAMPLE_RATE_HZ] *= 10  # loud noise that ends before the detector's history starts
    trimmed_audio = audio[:, int(offset_s * SAMPLE_RATE_HZ) :]
    (expected,) = [event for event in run_pipeline(audio) if event["end_s"] > 12]
    (actual,) = [event for event in run_pipeline(trimmed_audio) if event["end_s"] > 12]
    assert actual["start_s"] + offset_s == pytest.approx(expected["start_s"], abs=0.02)
    assert compute_position_error_m(actual, (expected["position"]["x"], expected["position"]["y"])) < 0.01


@pytest.mark.parametrize(
    ("start_hz", "end_hz", "sensitivity"),
    [
        (3000, 3300, 0.5),
        (4400, 4000, 0.5),
        (6000, 6600, 0.5),
        pytest.param(4000, 4400, 0.8, id="taken for an insect at the default sensitivity"),
    ],
)
def test_a_narrowband_whistle_is_detected_at_negative_snr(start_hz, end_hz, sensitivity):
    whistle = 0.006 * synthesize_whistle(1.0, start_hz, end_hz)  # at the microphones, 7 dB below the noise
    (event,) = run_pipeline(record_scene([(4, whistle, (1, 2, 2))], 8), detect={"sensitivity": sensitivity})
    assert event["start_s"] == pytest.approx(4, abs=0.3)
    assert -15 < event["snr_db"] < 0


def test_faint_notes_with_a_gap_longer_than_the_hangover_are_one_song():
    note = 0.009 * synthesize_whistle(0.25, 4000, 4400)
    (event,) = run_pipeline(record_scene([(4, note, (1, 2, 2)), (5.03, note, (1, 2, 2))], 9))
    assert (event["start_s"], event["end_s"]) == pytest.approx((4, 5.28), abs=0.2)


def test_overlapping_songs_give_separate_events():
    songs = [(3, 0.4 * generate_song(0), PERCHES_M[0]), (3.4, 0.6 * generate_song(1), PERCHES_M[2])]
    first_event, second_event = run_pipeline(record_scene(songs, 8))
    assert compute_position_error_m(first_event, PERCHES_M[0]) < 0.3
    assert compute_position_error_m(second_event, PERCHES_M[2]) < 0.5


def test_a_reflection_gives_no_second_event():
    songs = [(3, generate_song(2), PERCHES_M[0])]
    (event,) = run_pipeline(
        record_scene(songs, 8, reflectors_m=((-15, 4, 2),), reverberation_db=-8, rt60_s=0.7)
    )
    assert compute_position_error_m(event, PERCHES_M[0]) < 0.3


def test_a_continuous_chorus_is_segmented_in_bounded_memory():
    songs = [
        (1.3 * index, 0.5 * generate_song(index % 3, index), PERCHES_M[index % 3]) for index in range(15)
    ]
    twelve_songs = record_scene(songs, 22)[:, 2 * SAMPLE_RATE_HZ : int(17.6 * SAMPLE_RATE_HZ)]
    peak_bytes = []
    for repeat_count in (2, 6):
        audio = np.tile(twelve_songs, repeat_count)
        tracemalloc.start()
        events = run_pipeline(audio)
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert len(events) == pytest.approx(12 * repeat_count, rel=0.15)
        assert max(event["end_s"] - event["start_s"] for event in events) < 4
    assert peak_bytes[1] < 1.25 * peak_bytes[0]


@pytest.mark.parametrize("synthesize", [synthesize_barks, synthesize_engine, synthesize_cricket])
def test_interference_is_rejected(synthesize):
    assert run_pipeline(record_scene([(4, 0.3 * synthesize(), PERCHES_M[0])], 13)) == []


def test_speech_is_rejected(tmp_path):
    assert run_pipeline(record_scene([(4, 0.5 * synthesize_speech(tmp_path), PERCHES_M[0])], 13)) == []


def test_rain_and_wind_are_rejected():
    rng = np.random.default_rng(1)
    wind_gain = 1 + 4 * np.sin(create_time_axis(20) * 0.7) ** 8
    audio = generate_background_noise(4, 20 * SAMPLE_RATE_HZ, rng) * wind_gain
    for _ in range(600):
        raindrop = rng.uniform(0.01, 0.2) * rng.normal(size=150) * np.exp(-np.arange(150) / 30)
        start = rng.integers(19 * SAMPLE_RATE_HZ)
        audio[rng.integers(4), start : start + 150] += raindrop
    assert run_pipeline(audio) == []


def test_an_owl_is_detected_only_with_a_lower_band():
    gap = np.zeros(SAMPLE_RATE_HZ // 4)
    hoots = np.r_[synthesize_whistle(0.4, 380, 430), gap, synthesize_whistle(0.7, 440, 360)]
    audio = record_scene([(4, 0.5 * hoots, PERCHES_M[0])], 9)
    assert run_pipeline(audio) == []
    (event,) = run_pipeline(audio, detect={"band_hz": [200, 900]})
    assert compute_position_error_m(event, PERCHES_M[0]) < min(1, event["position"]["error_m"])
    assert event["position"]["error_m"] < 2


def test_songs_below_the_minimum_duration_are_discarded():
    assert run_pipeline(record_three_birds(), detect={"duration_s": [4, 10]}) == []


@pytest.mark.parametrize("muted_s", [5.9, 8])
def test_no_song_is_lost_after_the_noise_floor_steps_up_from_digital_silence(muted_s):
    audio = np.pad(record_three_birds(), ((0, 0), (int(muted_s * SAMPLE_RATE_HZ), 0)))
    starts_s = [event["start_s"] - muted_s for event in run_pipeline(audio)]
    assert starts_s == pytest.approx([2, 6, 10], abs=0.15)
