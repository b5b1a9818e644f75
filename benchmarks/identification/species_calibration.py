"""The maximum-likelihood `OpenSetCalibration` of the species matcher, without and with BirdNET.

It pools libraries of several sizes, at a site where 7 unknown species sing, each as often as an enrolled one.
The held-out Xeno-canto species are not used.
"""

from collections import defaultdict
from dataclasses import asdict

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from benchmarks.common.options import Options
from benchmarks.identification.species import Trial, create_matcher, draw_trials, embed_species
from benchmarks.identification.species_data import (
    read_european_species,
    read_nips4b_species,
    read_xeno_canto_species,
)
from benchmarks.measure import print_result
from station.core.arrays import FloatArray
from station.identification.species_matcher import OpenSetCalibration

CALIBRATION_LIBRARY_SIZES = (1, 2, 4, 8, 16, 26)
UNKNOWN_SPECIES_COUNT = 7


def fit_calibration(trials: list[Trial]) -> OpenSetCalibration:
    """Return the calibration that gives the true classes the highest likelihood."""
    cases = defaultdict(list)
    for similarities, labels in trials:
        for size in CALIBRATION_LIBRARY_SIZES:
            if 2 * size <= similarities.shape[1]:
                is_known = labels < size
                known_share = size / (size + UNKNOWN_SPECIES_COUNT)
                weights = np.where(
                    is_known, known_share / is_known.sum(), (1 - known_share) / (~is_known).sum()
                )
                cases[size].append((similarities[:, :size].astype(float), np.minimum(labels, size), weights))
    stacked_cases = [list(map(np.concatenate, zip(*rows, strict=True))) for rows in cases.values()]

    def create_calibration(values: FloatArray) -> OpenSetCalibration:
        return OpenSetCalibration(threshold=values[0], scale=values[1], curvature=values[2])

    def compute_loss(values: FloatArray) -> float:
        loss = 0.0
        for similarities, labels, weights in stacked_cases:
            logits = np.c_[create_calibration(values).compute_logits(similarities), np.zeros(len(labels))]
            loss += weights @ (logsumexp(logits, axis=1) - logits[np.arange(len(labels)), labels])
        return loss / len(trials)

    return create_calibration(minimize(compute_loss, [0.5, 0.1, 0], bounds=[(0, 1), (0.01, 1), (0, 10)]).x)


def run_benchmark(options: Options) -> None:
    """Print both calibrations."""
    sets = [
        read_european_species(options),
        *(read_xeno_canto_species(options, kind, is_held_out=False) for kind in ("song", "call")),
    ]
    single_species_clips = read_nips4b_species(options, "", is_single_species=True)
    for uses_birdnet in (False, True):
        matcher = create_matcher(uses_birdnet=uses_birdnet)
        trials = [
            trial
            for species in [*sets, *([single_species_clips] if uses_birdnet else [])]
            for trial in draw_trials(embed_species(species, matcher), matcher.convert_to_templates)
        ]
        print_result("with BirdNET" if uses_birdnet else "encoder", **asdict(fit_calibration(trials)))
