"""The accuracy of `fit`.

Prints the spectrogram errors of the Chingolos and the European species. Then mixes the former with the
latter, and prints how often a syllable is the background bird's and how much of the song is retained.
"""

import time
from collections import Counter

import numpy as np

from benchmarks.common.options import Options
from benchmarks.common.songs import BAND_HZ, CHINGOLOS, EUROPEAN_SPECIES
from benchmarks.measure import print_result
from station.audio.files import read_song
from station.core.arrays import BoolArray, FloatArray
from station_tools.fitting.notes import HOP_S
from station_tools.fitting.song_fit import FitError, compute_contour, fit_song
from station_tools.fitting.spectrogram import Spectrogram
from station_tools.fitting.theme_fit import MAX_ADEQUATE_ERROR
from station_tools.synthesis.theme import Theme

BACKGROUND_LEVELS_DB = (-24, -18, -12, -6)  # of the background's peak, relative to the song's
MIXTURE_COUNT = 48  # per level


def benchmark_songs(name: str, waveforms: list[FloatArray]) -> list[FloatArray]:
    """Print the errors and the processor time, and return the waveforms that can be fitted."""
    fitted_waveforms = []
    fits = []
    start_cpu_s = time.process_time()
    for waveform in waveforms:
        try:
            fits.append(fit_song(waveform, BAND_HZ))
        except FitError:
            continue
        fitted_waveforms.append(waveform)
    cpu_s = (time.process_time() - start_cpu_s) / len(waveforms)
    errors = [fit.measure_quality().spectrogram_error for fit in fits]
    print_result(
        name,
        songs=len(waveforms),
        fitted=len(fits),
        median_error=np.median(errors),
        mean_error=np.mean(errors),
        cpu_s=cpu_s,
    )
    return fitted_waveforms


def list_focal_frames(theme: Theme, song: Spectrogram, background: Spectrogram) -> list[BoolArray]:
    """Return, for each syllable, whether the song is louder than the background at each contour point."""
    masks = []
    for syllable in theme.syllables:
        times_s, pitch_hz = compute_contour(syllable)
        frames = np.rint(times_s / HOP_S).astype(int).clip(0, len(song.levels_db) - 1)
        bins = song.find_bins(pitch_hz)
        masks.append(song.levels_db[frames, bins] > background.levels_db[frames, bins])
    return masks


def benchmark_mixtures(
    waveforms: list[FloatArray], backgrounds: list[FloatArray], level_db: float, mixture_count: int
) -> None:
    """Print the fraction of fits with a background syllable, and the fraction of those that are flagged."""
    is_contaminated = []
    is_flagged = []
    retained_fractions: list[float] = []
    rng = np.random.default_rng(1)
    clean_themes = [fit_song(waveform, BAND_HZ).theme for waveform in waveforms[:mixture_count]]
    for number in range(mixture_count):
        waveform = waveforms[number % len(waveforms)]
        other = backgrounds[rng.integers(len(backgrounds))]
        other = np.resize(np.roll(other, rng.integers(len(other))), len(waveform))
        song = Spectrogram.from_audio(waveform, BAND_HZ)
        gain_db = level_db + song.levels_db.max() - Spectrogram.from_audio(other, BAND_HZ).levels_db.max()
        other *= 10 ** (gain_db / 20)
        try:
            fit = fit_song(waveform + other, BAND_HZ)
        except FitError:
            retained_fractions.append(0)
            continue
        background = Spectrogram.from_audio(other, BAND_HZ)
        masks = list_focal_frames(fit.theme, song, background)
        clean_masks = list_focal_frames(clean_themes[number % len(waveforms)], song, background)
        retained_fractions.append(min(1, sum(map(np.sum, masks)) / sum(map(np.size, clean_masks))))
        is_contaminated.append(any(mask.mean() < 0.5 for mask in masks))
        is_flagged.append(max(fit.measure_quality().syllable_errors) > MAX_ADEQUATE_ERROR)
    counts = Counter(zip(is_contaminated, is_flagged, strict=True))
    print_result(
        f"background at {level_db} dB",
        fitted=len(is_contaminated),
        with_background_syllable=sum(is_contaminated),
        flagged_with=counts[True, True],
        flagged_without=counts[False, True],
        retained=np.mean(retained_fractions),
    )


def run_benchmark(options: Options) -> None:
    """Fit the songs alone, and then in mixtures."""
    songs, backgrounds = (
        [read_song(path) for path in song_set.list_paths(options)[: options.select_size(None, 3)]]
        for song_set in (CHINGOLOS, EUROPEAN_SPECIES)
    )
    fit_song(songs[0], BAND_HZ)  # compiles, outside the timing
    songs = benchmark_songs(CHINGOLOS.name, songs)
    benchmark_songs(EUROPEAN_SPECIES.name, backgrounds)
    for level_db in BACKGROUND_LEVELS_DB:
        benchmark_mixtures(songs, backgrounds, level_db, options.select_size(MIXTURE_COUNT, 2))
