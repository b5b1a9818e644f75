"""Song extraction from frequency sweeps with known delays, in white noise."""

from functools import cache

import numpy as np
import pytest
from scipy import signal

from station.config.schema import DetectConfig
from station.core.constants import SAMPLE_RATE_HZ
from station.core.events import Temperature
from station.detection.sound_classifier import SoundClassifier
from station.dsp.stft import StftBand
from station.localization.geometry import ArrayGeometry
from station.localization.localizer import Localizer
from station.pipeline.extractor import SongExtractor
from station.pipeline.selected_sound import SelectionAnalyzer
from station.pipeline.sources import InMemoryRecording

BAND = StftBand.from_frequencies(1000, 10_000)
TEMPERATURE = Temperature(celsius=20, error_c=1)
SPEED_OF_SOUND_M_S = 343.2
MICROPHONES_M = np.array([[3, 3, 0], [-3, 3, 0], [-3, -3, 0], [3, -3, 0]], float)
SOURCE_M = np.array([1.0, 2.0, 1.5])
SWEEP_DURATION_S = 0.8
SWEEP_AMPLITUDE = 0.1
NOISE_RMS = 0.01


@cache
def get_localizer():
    return Localizer(ArrayGeometry(microphones_m=MICROPHONES_M, heights_m=(1, 2), survey_error_m=0.01))


def render_sweeps(onsets_s, duration_s):
    """Return sweeps from 3 to 6 kHz. Onsets are at the nearest microphone."""
    sample_count = int(duration_s * SAMPLE_RATE_HZ)
    audio = NOISE_RMS * np.random.default_rng(0).standard_normal((4, sample_count), np.float32)
    delays_s = np.linalg.norm(MICROPHONES_M - SOURCE_M, axis=1) / SPEED_OF_SOUND_M_S
    times_s = np.arange(int(SWEEP_DURATION_S * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ
    sweep = SWEEP_AMPLITUDE * signal.chirp(times_s, 3000, SWEEP_DURATION_S, 6000)
    for onset_s in onsets_s:
        for channel, tdoa_s in zip(audio, delays_s - delays_s.min(), strict=True):
            start = round((onset_s + tdoa_s) * SAMPLE_RATE_HZ)
            channel[start : start + len(sweep)] += sweep
    audio.flags.writeable = False
    return audio


def create_extractor(max_duration_s=4):
    return SongExtractor(
        get_localizer(), SoundClassifier(), BAND, 4, DetectConfig(duration_s=(0.3, max_duration_s))
    )


def get_onsets_s(songs):
    return [song.start_sample / SAMPLE_RATE_HZ for song in songs]


def compute_position_error_m(song):
    position = song.tdoa_estimate.result.position
    return np.hypot(position.x - SOURCE_M[0], position.y - SOURCE_M[1])


def test_a_song_has_its_true_boundaries_band_snr_and_position():
    (song,) = create_extractor().process_block(render_sweeps([3], 5), TEMPERATURE)
    assert song.start_sample / SAMPLE_RATE_HZ == pytest.approx(3, abs=0.03)
    assert song.stop_sample / SAMPLE_RATE_HZ == pytest.approx(3.8, abs=0.03)
    assert song.band_hz == pytest.approx((3000, 6000), abs=200)
    band_noise_power = NOISE_RMS**2 * 9000 / (SAMPLE_RATE_HZ / 2)
    assert song.snr_db == pytest.approx(10 * np.log10(SWEEP_AMPLITUDE**2 / 2 / band_noise_power), abs=1)
    assert compute_position_error_m(song) < 0.1
    assert len(song.waveform) / SAMPLE_RATE_HZ == pytest.approx(SWEEP_DURATION_S + 2 * 0.15, abs=0.1)


def test_a_song_at_the_end_of_the_stream_is_reported_once_by_flush():
    extractor = create_extractor()
    assert list(extractor.process_block(render_sweeps([3], 4), TEMPERATURE)) == []
    assert get_onsets_s(extractor.flush(TEMPERATURE)) == pytest.approx([3], abs=0.03)
    assert list(extractor.flush(TEMPERATURE)) == []


def test_each_song_of_a_segment_longer_than_the_report_interval_is_reported_once():
    onsets_s = [3 + 1.2 * index for index in range(6)]  # the gaps are shorter than the hangover
    songs = create_extractor(max_duration_s=1.5).process_block(render_sweeps(onsets_s, 11), TEMPERATURE)
    assert get_onsets_s(songs) == pytest.approx(onsets_s, abs=0.03)


def analyze_selection(audio, start_s, end_s):
    analyzer = SelectionAnalyzer(
        recording=InMemoryRecording(
            samples=audio.T, channel_indices=(0, 1, 2, 3), sample_rate_hz=SAMPLE_RATE_HZ
        ),
        localizer=get_localizer(),
        classifier=SoundClassifier(),
        band=BAND,
        temperature=TEMPERATURE,
    )
    return analyzer.extract_strongest_source(start_s, end_s)


def test_a_selection_is_localized():
    assert compute_position_error_m(analyze_selection(render_sweeps([1], 3), 1, 1.8)) < 0.1


def test_a_selection_shorter_than_a_frame_is_padded_and_unlocated():
    song = analyze_selection(render_sweeps([], 0.005), 0, 0.002)
    assert song.tdoa_estimate.result.position is None
    assert np.isfinite(song.snr_db)


def test_a_selection_in_windows_has_the_most_frequent_source_and_the_whole_waveform(monkeypatch):
    audio = render_sweeps([3.1, 5.1], 8) + render_sweeps([1.1], 8)[::-1] * 1.2
    whole = analyze_selection(audio, 1, 7)
    monkeypatch.setattr("station.pipeline.selected_sound.MAX_WINDOW_CHANNEL_S", 8)
    windowed = analyze_selection(audio, 1, 7)
    assert compute_position_error_m(windowed) < 0.1
    assert (windowed.start_sample, windowed.stop_sample) == (SAMPLE_RATE_HZ, 7 * SAMPLE_RATE_HZ)
    assert len(windowed.waveform) == pytest.approx(len(whole.waveform), abs=BAND.n_fft)
    windowed_rms, whole_rms = (
        song.waveform[: 6 * SAMPLE_RATE_HZ].reshape(12, -1).std(axis=1) for song in (windowed, whole)
    )
    assert windowed_rms == pytest.approx(whole_rms, rel=0.15)
