"""The census and the tracker on simulated seasons of events.

The model was tuned on seeds below FIRST_SEED.
"""

import time
import tracemalloc
from typing import Any

import numpy as np

from benchmarks.common.options import Options
from benchmarks.common.scoring import compute_agreement
from benchmarks.measure import print_result
from station.census.estimate import estimate_site_census
from station.census.tracker import IndividualTracker
from station.core.arrays import BoolArray, IntArray
from support.seasons import Regime, Season, list_observations, simulate_season

FIRST_SEED = 2000
MIN_SONGS_PER_BIRD = 100  # located, below which a season is reported as sparse
# Each overrides the mixed regime, and has this many seasons.
REGIMES: dict[str, tuple[int, dict[str, Any]]] = {
    "mixed": (120, {}),
    "no themes": (20, {"repertoire_size": 0, "replacement_count": 0}),
    "no clock": (20, {"has_clock": False, "duty_cycle_s": (600, 1800), "replacement_count": 0}),
    "no fixed perches": (20, {"perch_count": 0}),
    "dialect": (20, {"sharing_probability": 0.9, "replacement_count": 0}),
    "slow singers": (20, {"song_interval_s": 30}),
}
LARGE_REGIMES = (
    {"resident_count": 20, "day_count": 200, "repertoire_size": 3},
    {"resident_count": 200, "day_count": 20, "repertoire_size": 18},
)


def draw_regime(seed: int, **overrides: Any) -> Regime:
    """Return a random mixture of birds, recorders and faults."""
    rng = np.random.default_rng([seed, 1])

    def choose_value(*values: Any) -> Any:
        return values[rng.integers(len(values))]

    fields = {
        "day_count": choose_value(3, 7, 14, 28),
        "duty_cycle_s": choose_value((1, 1), (1, 1), (600, 1800), (60, 300), (40, 600)),
        "resident_count": choose_value(3, 6, 10, 10, 14),
        "spacing_m": choose_value(15, 25, 40),
        "territory_sigma": rng.uniform(0.12, 0.3),
        "perch_count": choose_value(2, 4, 6),
        "perch_turnover": choose_value(0, 0.3),
        "repertoire_size": choose_value(1, 1, 2, 3, 6, 10, 18),
        "sharing_probability": choose_value(0, 0.2, 0.5),
        "theme_switch_probability": choose_value(0, 0.02, 0.1, 1),
        "perch_theme_preference": choose_value(0, 0, 0.7),
        "bouts_per_hour": choose_value(0.7, 2, 4),
        "songs_per_bout": choose_value(5, 10, 20),
        "move_probability": choose_value(0, 0.4),
        "answer_probability": choose_value(0, 0.2),
        "floater_count": choose_value(0, 0, 1, 2),
        "replacement_count": choose_value(0, 1),
        "misnamed_fraction": choose_value(0.01, 0.04, 0.1),
        "unnamed_fraction": choose_value(0.03, 0.1, 0.3),
        "duplicated_fraction": choose_value(0, 0.2),
        "unlocated_fraction": choose_value(0.05, 0.2),
        "false_fraction": choose_value(0.005, 0.02, 0.08),
        "error_at_30_m": choose_value(0.3, 1.5, 3),
        "error_understatement": choose_value(1, 1, 1.5),
        "outlier_fraction": choose_value(0, 0.01, 0.04),
        "mirrored_fraction": choose_value(0, 0, 0, 0.05),
        "echo_fraction": choose_value(0, 0, 0.03),
    }
    return Regime(**fields | overrides)


def find_correct_songs(bird: IntArray, individual: IntArray) -> BoolArray:
    """Return whether each song's individual is the one that has most songs of its bird, and vice versa."""
    counts = np.zeros((bird.max() + 2, individual.max() + 2))
    np.add.at(counts, (bird, individual), 1)
    is_mutual = (counts.argmax(axis=0)[individual] == bird) & (
        counts[:, :-1].argmax(axis=1)[bird] == individual
    )
    return np.asarray(is_mutual & (bird >= 0))


def score_season(season: Season) -> dict[str, Any]:
    """Return the figures of one season's census."""
    census = estimate_site_census(season.songs, season.theme_groups)
    (population,) = census.populations
    is_scored = (season.bird >= 0) & ~np.isnan(season.songs.x_m)
    is_assigned = census.individual >= 0
    error = len(population.individuals) - season.bird_count
    return {
        "is_sparse": is_scored.sum() < MIN_SONGS_PER_BIRD * season.bird_count,
        "coverage": population.least <= season.bird_count <= population.most,
        "width_in_10": 10 * (population.most - population.least) / season.bird_count,
        "exact": error == 0,
        "within_one": abs(error) <= 1,
        "bias": error,
        "agreement": compute_agreement(season.bird[is_scored], census.individual[is_scored], unassigned=-1),
        "stated_probability": census.probability[is_assigned].mean(),
        "correct_fraction": find_correct_songs(season.bird, census.individual)[is_assigned].mean(),
    }


def print_scores(name: str, scores: list[dict[str, Any]]) -> None:
    """Print the mean of each figure, and the median width."""
    figures = {key: np.mean([score[key] for score in scores]) for key in scores[0] if key != "is_sparse"}
    figures["width_in_10"] = np.median([score["width_in_10"] for score in scores])
    print_result(name, seasons=len(scores), **figures)


def measure_counts(options: Options) -> None:
    """Score the count, its interval and the assignments in each regime."""
    for name, (season_count, overrides) in REGIMES.items():
        seeds = range(FIRST_SEED, FIRST_SEED + options.select_size(season_count, 1))
        scores = [score_season(simulate_season(draw_regime(seed, **overrides), seed)) for seed in seeds]
        print_scores(name, scores)
        if not (overrides or options.is_quick):
            print_scores(f"{name}, sparse", [score for score in scores if score["is_sparse"]])
            print_scores(f"{name}, not sparse", [score for score in scores if not score["is_sparse"]])


def measure_tracker(season_count: int) -> None:
    """Score the online assignment against the truth and against the census, on seasons of a week."""
    figures = []
    for seed in range(FIRST_SEED, FIRST_SEED + season_count):
        season = simulate_season(draw_regime(seed, day_count=7), seed)
        is_located = ~np.isnan(season.songs.x_m)
        observations = list_observations(season.songs.select_rows(is_located))
        tracker = IndividualTracker()
        start_s = time.process_time()
        names = [tracker.assign_individual(song) for song in observations]
        song_ms = 1000 * (time.process_time() - start_s) / len(names)
        numbers = np.array([int(name.removeprefix("bird-")) if name else -1 for name in names])
        census = estimate_site_census(season.songs, season.theme_groups)
        references = (season.bird[is_located], census.individual[is_located])
        agreements = [
            compute_agreement(labels[labels >= 0], numbers[labels >= 0], unassigned=-1)
            for labels in references
        ]
        figures.append([*agreements, tracker.last_individual_number / season.bird_count, song_ms])
    keys = ("with_truth", "with_census", "names_per_bird", "song_ms")
    print_result("tracker", **dict(zip(keys, np.mean(figures, axis=0), strict=True)))


def measure_scale(song_count: int) -> None:
    """Measure the time, and the memory beyond the input, of large seasons."""
    for fields in LARGE_REGIMES:
        regime = Regime(**fields)
        season = simulate_season(regime, FIRST_SEED)
        songs = season.songs.select_rows(slice(song_count))
        start_s = time.process_time()
        (population,) = estimate_site_census(songs, season.theme_groups).populations
        cpu_s = time.process_time() - start_s
        tracemalloc.start()
        estimate_site_census(songs, season.theme_groups)
        peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        counts = {"birds": len(population.individuals), "least": population.least, "most": population.most}
        print_result(
            "scale", songs=len(songs), true=regime.resident_count, **counts, cpu_s=cpu_s, peak_mb=peak_mb
        )


def run_benchmark(options: Options) -> None:
    """Measure the counts, the tracker and large seasons."""
    measure_counts(options)
    measure_tracker(options.select_size(20, 1))
    measure_scale(options.select_size(500_000, 5000))
