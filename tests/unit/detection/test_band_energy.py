"""The band energy detector on tones in white noise."""

import numpy as np
import pytest

from station.core.constants import SAMPLE_RATE_HZ
from station.detection.band_energy import BAND_ENERGY_PARAMETERS, DECISION_HOP_SAMPLES, BandEnergyDetector
from station.dsp.noise_floor import compute_periodograms
from station.dsp.stft import StftBand

BAND = StftBand.from_frequencies(1000, 10_000)
STEP_COUNT = 128
EVENT_STEPS = slice(100, 110)


def convert_to_samples(steps):
    return slice(steps.start * DECISION_HOP_SAMPLES, steps.stop * DECISION_HOP_SAMPLES)


def generate_noise():
    return np.random.default_rng(0).standard_normal((4, STEP_COUNT * DECISION_HOP_SAMPLES), np.float32)


def add_tone(audio, amplitude, steps=EVENT_STEPS, frequency_hz=4000):
    excerpt = audio[:, convert_to_samples(steps)]
    excerpt += amplitude * np.sin(2 * np.pi * frequency_hz * np.arange(excerpt.shape[1]) / SAMPLE_RATE_HZ)
    return audio


def compute_scores(audio, max_block_steps=STEP_COUNT):
    audio.flags.writeable = False
    detector = BandEnergyDetector(BAND, len(audio))
    detector.initialize_statistics(audio[:, : BAND_ENERGY_PARAMETERS.warm_up_steps * DECISION_HOP_SAMPLES])
    scores = []
    while detector.step_count < STEP_COUNT:
        block_steps = min(max_block_steps, detector.steps_until_update)
        steps = slice(detector.step_count, detector.step_count + block_steps)
        scores.extend(detector.process_block(compute_periodograms(audio[:, convert_to_samples(steps)], BAND)))
    return np.array(scores)


def find_active_steps(audio):
    return np.flatnonzero(compute_scores(audio)).tolist()


def test_stationary_noise_is_inactive():
    assert find_active_steps(generate_noise()) == []


def test_a_tone_at_minus_9_db_snr_is_active_for_its_duration_plus_the_smoothing_step():
    assert find_active_steps(add_tone(generate_noise(), 0.5)) == list(range(100, 111))


def test_a_tone_outside_the_band_is_inactive():
    assert find_active_steps(add_tone(generate_noise(), 3, frequency_hz=15_000)) == []


def test_a_tone_on_a_single_channel_is_suppressed():
    audio = generate_noise()
    add_tone(audio[:1], 10)
    assert compute_scores(audio).sum() < 0.1 * compute_scores(add_tone(generate_noise(), 10)).sum()


def test_a_continuous_tone_is_part_of_the_noise_floor():
    assert find_active_steps(add_tone(generate_noise(), 3, slice(0, STEP_COUNT))) == []


@pytest.mark.parametrize(("power_gain", "is_active"), [(2, False), (10, True)])
def test_broadband_gain_is_compensated_up_to_its_limit(power_gain, is_active):
    audio = generate_noise()
    audio[:, convert_to_samples(EVENT_STEPS)] *= np.sqrt(power_gain)
    assert bool(find_active_steps(audio)) == is_active


def test_a_tail_20_db_below_a_tone_is_masked_as_reverberation():
    tail_steps = slice(110, 115)
    assert compute_scores(add_tone(generate_noise(), 1, tail_steps))[111:115].all()
    assert not compute_scores(add_tone(add_tone(generate_noise(), 10), 1, tail_steps))[111:115].any()


def test_scores_are_independent_of_the_block_size_and_the_input_gain():
    audio = add_tone(generate_noise(), 1)
    np.testing.assert_allclose(compute_scores(0.001 * audio, 5), compute_scores(audio), rtol=1e-4)
