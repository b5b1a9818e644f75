"""The effect of surrogates, and the paper's network.

Trains on one song of each of ten Yellowhammer themes, and prints the macro F1 on the other songs. Also prints
the pitch error of the fitted songs, and the speed of synthesis.
"""

import time
from typing import Any

import numpy as np
from sklearn.metrics import f1_score

from benchmarks.common.options import Options
from benchmarks.common.songs import BAND_HZ, YELLOWHAMMERS, OneShotSplit, split_one_shot
from benchmarks.measure import print_result
from benchmarks.peers.theme_network import classify_with_paper_network, fix_length
from station.core.arrays import FloatArray, IntArray
from station.core.constants import SAMPLE_RATE_HZ
from station.identification.features import SongFeatures
from station_tools.fitting.pitch_tracking import interpolate_peaks
from station_tools.fitting.song_fit import fit_song
from station_tools.fitting.spectrogram import compute_spectrogram
from station_tools.synthesis.repertoire import generate_rendition
from station_tools.synthesis.syrinx import synthesize_song
from station_tools.training.classifier import DEFAULT_STEP_COUNT, fit_classifier
from station_tools.training.export import load_keras
from station_tools.training.surrogates import ThemeExamples

THEME_COUNT = 10
PITCH_BINS = slice(11, 117)  # 1 to 10 kHz
PITCH_DYNAMIC_RANGE = 100  # pitch is compared in the frames within this power ratio of the peak

PAPER_SURROGATES_PER_THEME = 200  # the paper has 2000
PAPER_STEP_COUNT = 20 * 220


def estimate_peak_bins(log_powers: FloatArray) -> FloatArray:
    """Return the interpolated STFT bin of each frame's peak, given the bins of PITCH_BINS."""
    peak_bins = log_powers[:, 1:-1].argmax(axis=1) + 1
    offsets = interpolate_peaks(log_powers, np.arange(len(peak_bins)), peak_bins, min_curvature=1e-6)
    return PITCH_BINS.start + peak_bins + offsets


def compute_pitch_error(waveform: FloatArray) -> float:
    """Return the median relative difference in peak frequency between a song and its resynthesis."""
    resynthesis = fix_length(synthesize_song(fit_song(waveform, BAND_HZ).theme), len(waveform))
    real_log_powers = np.log(compute_spectrogram(waveform)[:, PITCH_BINS])
    synthetic_log_powers = np.log(compute_spectrogram(resynthesis)[:, PITCH_BINS])
    is_active = real_log_powers.max(axis=1) > real_log_powers.max() - np.log(PITCH_DYNAMIC_RANGE)
    pitch_ratios = estimate_peak_bins(synthetic_log_powers) / estimate_peak_bins(real_log_powers)
    return float(np.median(np.abs(pitch_ratios - 1)[is_active]))


def benchmark_surrogate_fractions(keras: Any, split: OneShotSplit, step_count: int) -> None:
    """Print the score of Chingolo's classifier without surrogates, and with only surrogates."""
    songs = {str(label): [waveform] for label, waveform in enumerate(split.examples)}
    batches = [SongFeatures.from_audio(waveform, BAND_HZ).feature_tensor[None] for waveform in split.queries]
    for fraction in (0, 1):
        model = fit_classifier(
            keras, songs, BAND_HZ, step_count=step_count, seed=1, surrogate_fraction=fraction
        )
        labels = [model(batch).numpy()[0, :-1].argmax() for batch in batches]
        print_result(
            "Chingolo", surrogates=fraction, macro_f1=f1_score(split.labels, labels, average="macro")
        )


def benchmark_synthesis(
    templates: list[FloatArray], surrogates_per_theme: int
) -> tuple[list[FloatArray], IntArray]:
    """Print the pitch error and speed of synthesis, and return the surrogates and their labels."""
    rng = np.random.default_rng(1)
    themes = {}
    for label, waveform in enumerate(templates):
        fitted_themes = ThemeExamples.from_waveforms("template", [waveform], BAND_HZ).fitted_themes
        if fitted_themes:
            themes[label] = fitted_themes[0]
    labels = [label for label in themes for _ in range(surrogates_per_theme)]
    start_cpu_s = time.process_time()
    surrogates = [synthesize_song(generate_rendition(themes[label], rng)) for label in labels]
    speed = sum(map(len, surrogates)) / SAMPLE_RATE_HZ / (time.process_time() - start_cpu_s)
    errors = [compute_pitch_error(templates[label]) for label in themes]
    print_result("syrinx", median_error=np.median(errors), worst_error=max(errors), times_real_time=speed)
    return surrogates, np.array(labels)


def run_benchmark(options: Options) -> None:
    """Compare the training sets, and then the networks."""
    split = split_one_shot(YELLOWHAMMERS, options, options.select_size(THEME_COUNT, 2))
    keras = load_keras(1)
    benchmark_surrogate_fractions(keras, split, options.select_size(DEFAULT_STEP_COUNT, 2))
    surrogates, labels = benchmark_synthesis(
        split.examples, options.select_size(PAPER_SURROGATES_PER_THEME, 5)
    )
    if options.includes_peers:
        trimmed_queries = [
            ThemeExamples.from_waveforms("query", [query], BAND_HZ).waveforms[0] for query in split.queries
        ]
        step_count = options.select_size(PAPER_STEP_COUNT, 2)
        predicted_labels, model_mb = classify_with_paper_network(
            keras, surrogates, labels, trimmed_queries, step_count
        )
        macro_f1 = f1_score(split.labels, predicted_labels, average="macro")
        print_result("Bistel et al.", surrogates=1, macro_f1=macro_f1, model_mb=model_mb)
