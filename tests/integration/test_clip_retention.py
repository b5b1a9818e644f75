"""Which audio is stored: the clips' size limit, the random minutes, and the exclusion of speech."""

from contextlib import closing
from unittest.mock import Mock

import msgspec
import numpy as np
import pytest
import soxr

import station
from station.core.constants import SAMPLE_RATE_HZ
from station.detection.speech_screen import ScreenedAudio
from station.storage.audio_sampler import RandomAudioSampler
from station.storage.clip_store import CLIP_SAMPLE_RATE_HZ, ClipStore, compute_sampling_key
from support.events import make_bout, make_event, read_stored
from support.pipeline import run_daemon
from support.scenes import PERCHES_M, generate_song, record_scene, synthesize_speech


def test_eviction_enforces_the_size_limit_and_retains_a_clip_of_each_stratum(tmp_path):
    rare_events = [
        make_event(0, (1, 1), "b"),
        make_event(86_400, (1, 1), "a"),
        make_event(0, (1, 1), "a", snr_db=3),
    ]
    waveform = generate_song(0)
    with closing(ClipStore(tmp_path, 0.8)) as clips:
        for event in rare_events + make_bout(0, (1, 1), "a", count=80):
            clips.add_song(msgspec.convert(event, station.SongEvent), ScreenedAudio(waveform))
        retained_ids = clips.list_shuffled_ids("song")
        assert {event["id"] for event in rare_events} < set(retained_ids)
        assert len(retained_ids) < 60
        assert np.corrcoef(clips.read_clip(retained_ids[0])[:50_000], waveform[:50_000])[0, 1] > 0.99
    assert 600_000 < (tmp_path / "clips.sqlite").stat().st_size <= 800_000


def test_a_full_store_encodes_only_the_clips_that_it_can_retain(tmp_path, monkeypatch):
    encode_clip = Mock(return_value=bytes(4000))
    monkeypatch.setattr("station.storage.clip_store.encode_clip", encode_clip)
    events = [msgspec.convert(event, station.SongEvent) for event in make_bout(0, (1, 1), "a", count=600)]
    with closing(ClipStore(tmp_path, 0.5)) as clips:
        for event in events:
            clips.add_song(event, None)
        retained_ids = clips.list_shuffled_ids("song")
    lowest_ids = sorted((event.id for event in events), key=compute_sampling_key)
    assert retained_ids[:80] == lowest_ids[:80]
    assert encode_clip.call_count < 350


def test_sampled_minutes_are_complete_and_separated_by_exponential_gaps(monkeypatch):
    # 480 per day is one in 180 s, of which 60 s are the minute itself. So the mean gap is 120 s.
    monkeypatch.setattr("random.expovariate", Mock(side_effect=[0.125, 1.5, 0.25, 10]))
    sampler = RandomAudioSampler(minutes_per_day=480)
    # Each block lasts one second, and its samples equal its start time.
    blocks = (np.full((1, SAMPLE_RATE_HZ), start_s, np.float32) for start_s in range(500))
    minutes = [minute for minute in map(sampler.process_block, blocks) if minute]

    # A gap starts after the block in which the resampler delivered the previous minute's last sample.
    assert [minute.start_s for minute in minutes] == [15, 256, 347]
    for minute in minutes:
        mean_per_second = minute.waveform.reshape(60, CLIP_SAMPLE_RATE_HZ).mean(axis=1)
        np.testing.assert_allclose(mean_per_second, minute.start_s + np.arange(60), atol=0.01)


@pytest.mark.parametrize("speech_gain", [1, 0.1])
def test_audio_with_speech_is_stored_neither_as_a_clip_nor_as_an_example(tmp_path, speech_gain):
    sources = [
        (2, 0.5 * generate_song(0), PERCHES_M[0]),
        (1.5, speech_gain * synthesize_speech(tmp_path), PERCHES_M[0]),
        (10, 0.5 * generate_song(1), PERCHES_M[1]),
    ]
    audio = record_scene(sources, 14)
    store = run_daemon(tmp_path, audio)
    (expected_id,) = [event["id"] for event in read_stored(store) if event["start_s"] > 9]
    with closing(ClipStore(store, 100)) as clips:
        clips.add_minute("run", 0, soxr.resample(audio[0], SAMPLE_RATE_HZ, CLIP_SAMPLE_RATE_HZ))
        assert clips.list_shuffled_ids("song") == [expected_id]
        assert clips.list_shuffled_ids("minute") == []
    with station.open_library(store / "library") as library:
        assert len(library.list_entries()) == 1
