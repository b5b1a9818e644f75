"""Speech in what `analyze --store` keeps, with every minute sampled.

Each speaker talks alone and over a bird, in three voices. Each bird also sings without speech.

  with_event   the recordings that give an event
  with_clip    those with a stored clip of a song
  with_minute  those that are stored whole, as a random minute
  leaked       those with a song's clip that correlates with the speech
"""

from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace
from scipy import ndimage, signal

import station
from benchmarks.common.options import Options
from benchmarks.common.songs import EUROPEAN_SPECIES
from benchmarks.measure import print_result
from benchmarks.rendering.signals import (
    SQUARE_CONFIG,
    SQUARE_M,
    SQUARE_SPEED_OF_SOUND_M_S,
    filter_band,
    generate_background,
    read_denoised_song,
    read_waveform,
    scale_to_snr,
    write_audio,
)
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.storage.clip_store import ClipStore
from station.storage.event_store import EventStore
from station.storage.records import Run

SPEAKER_COUNT = 30
RECORDING_SAMPLES = 10 * SAMPLE_RATE_HZ
ONSET_SAMPLES = 4 * SAMPLE_RATE_HZ
MAX_SOURCE_SAMPLES = 4 * SAMPLE_RATE_HZ
SNR_RANGE_DB = (8, 20)  # at 10 m
SPEECH_BAND_HZ = (300, 3500)
LEAK_CORRELATION = 0.25
MINUTES_PER_DAY = 1440


@dataclass(frozen=True, kw_only=True)
class Case:
    """What a recording holds."""

    condition: str
    speech: FloatArray | None
    song: FloatArray | None


def generate_voices(speech: FloatArray, rng: np.random.Generator) -> dict[str, FloatArray]:
    """Return the speech as recorded, at 0.6 of its pitch, and as its spectral envelope on noise."""
    envelope = ndimage.uniform_filter(np.abs(signal.stft(speech, nperseg=512)[2]), (5, 1))
    envelope *= np.minimum(1, np.arange(len(envelope)) / 14)[:, None] ** 2  # a whisper is weak below 1 kHz
    return {
        "speech": speech,
        "low speech": signal.resample_poly(speech[: 2 * SAMPLE_RATE_HZ], 5, 3),
        "whisper": signal.istft(envelope * np.exp(2j * np.pi * rng.random(envelope.shape)), nperseg=512)[1],
    }


def render_case(case: Case, background: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return the case's sources at random positions within the 14 m square, or near it."""
    audio = np.roll(background, rng.integers(SAMPLE_RATE_HZ), axis=0)
    for source in (case.speech, case.song):
        if source is not None:
            waveform = scale_to_snr(source, rng.uniform(*SNR_RANGE_DB))[:MAX_SOURCE_SAMPLES]
            ranges_m = np.linalg.norm(rng.uniform((-9, -9, 1.5), (9, 9, 3)) - SQUARE_M, axis=1)
            for channel, range_m in zip(audio.T, ranges_m, strict=True):
                start = ONSET_SAMPLES + int(range_m / SQUARE_SPEED_OF_SOUND_M_S * SAMPLE_RATE_HZ)
                channel[start : start + len(waveform)] += waveform * 10 / max(range_m, 3)
    return audio


def write_cases(options: Options, output_directory: Path) -> dict[str, Case]:
    """Write a recording per case, and return the cases by the names of their directories."""
    speech_paths = options.list_data("speech", "*.ogg")[: options.select_size(SPEAKER_COUNT, 1)]
    song_paths = EUROPEAN_SPECIES.list_paths(options)
    rng = np.random.default_rng(1)
    background = generate_background(RECORDING_SAMPLES, rng)
    cases_by_name = {}
    for path in speech_paths:
        song = read_denoised_song(song_paths[rng.integers(len(song_paths))])
        cases = [Case(condition="a bird alone", speech=None, song=song)]
        for voice, speech in generate_voices(read_waveform(path), rng).items():
            cases.append(Case(condition=f"{voice} alone", speech=speech, song=None))
            cases.append(Case(condition=f"{voice} over a bird", speech=speech, song=song))
        for case in cases:
            name = f"{path.stem} {case.condition}"
            write_audio(output_directory / name / "case.wav", render_case(case, background, rng))
            cases_by_name[name] = case
    return cases_by_name


def compute_peak_correlation(clip: FloatArray, speech: FloatArray) -> float:
    """Return the peak of the normalized cross-correlation's envelope in SPEECH_BAND_HZ."""
    clip = filter_band(clip, SPEECH_BAND_HZ)
    speech = filter_band(speech, SPEECH_BAND_HZ)
    peak = np.abs(signal.hilbert(signal.fftconvolve(clip, speech[::-1]))).max()
    return float(peak / (np.linalg.norm(clip) * np.linalg.norm(speech) + 1e-20))


def list_sampled_recordings(store: Path) -> list[str | None]:
    """Return the recordings of which the store holds a random minute."""
    with closing(ClipStore(store)) as clips, closing(EventStore(store)) as records:
        sources = {clip_id.split()[0] for clip_id in clips.list_shuffled_ids("minute")}
        return [run.recording for run in records.list_values(Run) if run.id in sources]


def run_benchmark(options: Options) -> None:
    """Print the counts of each condition."""
    config = replace(SQUARE_CONFIG, storage=replace(SQUARE_CONFIG.storage, minutes_per_day=MINUTES_PER_DAY))
    with TemporaryDirectory() as directory:
        card = Path(directory, "card")
        store = Path(directory, "store")
        cases = write_cases(options, card)

        def get_case_name(recording: str | None) -> str:
            return Path(str(recording)).relative_to(card).parts[0]

        clips = defaultdict(list)
        for event in list(station.analyze_recording(card, config, store=store)):
            clips[get_case_name(event.recording)].append(station.read_song_audio(store, event.id))
        sampled_names = set(map(get_case_name, list_sampled_recordings(store)))
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for name, case in cases.items():
        stored_clips = [clip for clip in clips[name] if clip is not None]
        is_leaked = case.speech is not None and any(
            compute_peak_correlation(clip, case.speech) > LEAK_CORRELATION for clip in stored_clips
        )
        counts[case.condition].update(
            recordings=1,
            with_event=int(bool(clips[name])),
            with_clip=int(bool(stored_clips)),
            with_minute=int(name in sampled_names),
            leaked=int(is_leaked),
        )
    for condition, figures in counts.items():
        print_result(condition, **figures)
