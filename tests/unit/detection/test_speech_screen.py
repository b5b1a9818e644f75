"""The speech screen on synthetic voices and birds."""

import subprocess

import numpy as np
import pytest
import soundfile
import soxr

from station.core.constants import SAMPLE_RATE_HZ
from station.detection import speech_screen
from station.detection.speech_screen import WINDOW_S, ScreenedAudio
from station.detection.vad import find_voiced_times
from support.scenes import generate_song, synthesize_caws

TEXT = "We should check the east microphone before the rain starts."
VOICES = {"normal": ("en", 1), "deep": ("en", 0.65), "whisper": ("en+whisper", 1)}


def synthesize_voice(directory, name):
    voice, speed = VOICES[name]
    subprocess.run(["espeak-ng", "-v", voice, "-w", directory / "voice.wav", TEXT], check=True)
    waveform, sample_rate_hz = soundfile.read(directory / "voice.wav", dtype="float32")
    return soxr.resample(waveform / np.abs(waveform).max(), speed * sample_rate_hz, SAMPLE_RATE_HZ)


def contains_speech(waveform, sample_rate_hz=SAMPLE_RATE_HZ):
    return ScreenedAudio(waveform, sample_rate_hz=sample_rate_hz).contains_speech


def add_noise(waveform):
    padded = np.pad(waveform, SAMPLE_RATE_HZ // 6)
    return (padded + 0.002 * np.random.default_rng(0).standard_normal(len(padded))).astype(np.float32)


@pytest.mark.parametrize("name", VOICES)
@pytest.mark.parametrize("song_gain", [0, 0.3])
def test_a_voice_is_found_alone_and_under_a_song(tmp_path, name, song_gain):
    song = generate_song(0)
    assert contains_speech(add_noise(0.1 * synthesize_voice(tmp_path, name)[: len(song)] + song_gain * song))


def test_a_whisper_is_found_late_in_a_minute_at_the_clips_sample_rate(tmp_path):
    minute = add_noise(
        np.pad(0.1 * synthesize_voice(tmp_path, "whisper"), (5 * WINDOW_S * SAMPLE_RATE_HZ, 0))
    )
    assert contains_speech(soxr.resample(minute, SAMPLE_RATE_HZ, 22_050), 22_050)


@pytest.mark.parametrize("theme_number", range(3))
def test_a_song_is_not_speech(theme_number):
    assert not contains_speech(add_noise(0.3 * generate_song(theme_number)))


def test_the_classifier_is_skipped_only_for_an_unvoiced_song_that_the_pipeline_has_cleared(
    tmp_path, monkeypatch
):
    song = add_noise(0.2 * generate_song(4))
    voiced = song + 0.1 * np.resize(synthesize_voice(tmp_path, "normal"), len(song))
    whispered = song + 0.1 * np.resize(synthesize_voice(tmp_path, "whisper"), len(song))
    assert ScreenedAudio(voiced, speech_probability=0.01).contains_speech
    assert ScreenedAudio(whispered, speech_probability=0.1).contains_speech
    monkeypatch.setattr(speech_screen, "get_shipped_classifier", pytest.fail)
    assert not ScreenedAudio(song, speech_probability=0.01).contains_speech
    assert ScreenedAudio(song, speech_probability=0.9).contains_speech


def test_the_harmonics_of_a_crow_are_not_speech():
    caws = add_noise(0.2 * synthesize_caws())
    assert len(find_voiced_times(caws))
    assert not contains_speech(caws)


@pytest.mark.parametrize("sample_count", [0, 100, 600, SAMPLE_RATE_HZ])
def test_silence_and_noise_of_any_length_are_not_speech(sample_count):
    assert not contains_speech(np.zeros(sample_count, np.float32))
    assert not contains_speech(np.random.default_rng(0).standard_normal(sample_count, np.float32))
