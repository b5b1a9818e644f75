"""The random audio sampler."""

import random

import numpy as np
import pytest

from station.core.constants import SAMPLE_RATE_HZ
from station.storage.audio_sampler import RandomAudioSampler, compute_sampled_fraction, select_minutes
from station.storage.clip_store import CLIP_SAMPLE_RATE_HZ, MINUTE_S

TONE_HZ = 1000.37  # no integer number of periods fits a block


def generate_tone(times_s):
    return np.sin(2 * np.pi * TONE_HZ * times_s)


def test_a_minute_of_the_first_channel_is_resampled_from_its_start_time(monkeypatch):
    monkeypatch.setattr(random, "expovariate", lambda _rate: 1.25 / 60)
    sampler = RandomAudioSampler(720)  # the mean gap is 60 s
    minutes = []
    for start_s in range(63):
        block = np.zeros((2, SAMPLE_RATE_HZ), np.float32)
        block[0] = generate_tone(start_s + np.arange(SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ)
        block.flags.writeable = False
        minutes.append(sampler.process_block(block))

    assert [index for index, minute in enumerate(minutes) if minute] == [61]
    assert minutes[61].start_s == 1.25
    expected = generate_tone(1.25 + np.arange(MINUTE_S * CLIP_SAMPLE_RATE_HZ) / CLIP_SAMPLE_RATE_HZ)
    transient_samples = 200
    assert np.abs(minutes[61].waveform - expected)[transient_samples:].max() < 1e-3


@pytest.mark.parametrize(("minutes_per_day", "expected_gap_s"), [(4, 6 * 3600 - 60), (720, 60), (1440, 0)])
def test_the_mean_gap_gives_the_configured_minutes_per_day(monkeypatch, minutes_per_day, expected_gap_s):
    monkeypatch.setattr(random, "expovariate", lambda rate: 1 / rate / 1024)
    sampler = RandomAudioSampler(minutes_per_day)
    minute = sampler.process_block(np.zeros((1, 90 * SAMPLE_RATE_HZ), np.float32))
    assert 1024 * minute.start_s == pytest.approx(expected_gap_s, abs=0.1)


def test_a_rate_of_zero_samples_nothing_in_a_day():
    sampler = RandomAudioSampler(0)
    hour = np.broadcast_to(np.float32(0), (1, 3600 * SAMPLE_RATE_HZ))
    assert [sampler.process_block(hour) for _ in range(24)] == [None] * 24


@pytest.mark.parametrize("duration_s", [10, 55, 61, 3600])
def test_every_second_of_a_recording_is_sampled_with_the_same_probability(duration_s):
    file_count = 300_000 // duration_s
    windows = [
        window for index in range(file_count) for window in select_minutes(str(index), duration_s, 0.2)
    ]
    assert sum(end_s - start_s for start_s, end_s in windows) / 300_000 == pytest.approx(0.2, rel=0.08)
    assert np.mean(windows) == pytest.approx(duration_s / 2, rel=0.08)
    assert max(end_s - start_s for start_s, end_s in windows) <= 60


@pytest.mark.parametrize(("duration_s", "expected_minutes"), [(300, 5), (36_000, 20), (30 * 86_400, 120)])
def test_few_hours_of_recordings_still_give_a_usable_sample(duration_s, expected_minutes):
    assert compute_sampled_fraction(4, duration_s) * duration_s / 60 == pytest.approx(expected_minutes)
    assert compute_sampled_fraction(0, duration_s) == 0
