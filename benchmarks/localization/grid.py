"""The paper's test of its localizer.

14,400 sources on the ground, 0.3 m apart around a 7 m square, with up to one sample of error in each
TDOA. Trains a network, so it needs the train extra.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common.options import Options
from benchmarks.measure import print_result
from station.config.schema import ArrayConfig
from station.core.constants import SAMPLE_RATE_HZ
from station.inference.interpreter import TfliteModel
from station.localization.geometry import ArrayGeometry, compute_pair_differences, compute_speed_of_sound
from station.localization.multilateration import solve_positions
from station_tools.training.localizer import train_localizer

MICROPHONES_M = ((3.5, 3.5, 0), (-3.5, 3.5, 0), (-3.5, -3.5, 0), (3.5, -3.5, 0))
GRID_SIZE = 120  # sources per axis
GRID_SPACING_M = 0.3
TRAINING_RADIUS_M = 26  # includes the corners of the grid
EPOCH_COUNT = 60


def run_benchmark(options: Options) -> None:
    """Print the errors of the network alone, and after refinement by multilateration."""
    array = ArrayConfig(
        microphones=MICROPHONES_M, heights_m=(0, 0), survey_error_m=0, temperature_error_c=0, wind_m_s=0
    )
    geometry = ArrayGeometry.from_config(array)
    sample_length_m = compute_speed_of_sound(array.temperature_c) / SAMPLE_RATE_HZ
    axis_m = GRID_SPACING_M * (np.arange(GRID_SIZE) - (GRID_SIZE - 1) / 2)
    sources_m = np.array([(x, y, 0) for x in axis_m for y in axis_m])
    differences_m = compute_pair_differences(geometry.compute_ranges_m(sources_m))
    differences_m += np.random.default_rng(7).uniform(-sample_length_m, sample_length_m, differences_m.shape)

    epoch_count = options.select_size(EPOCH_COUNT, 1)
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory, "grid.tflite")
        train_localizer(array, model_path, radius_m=TRAINING_RADIUS_M, fold_count=2, epoch_count=epoch_count)
        initial_m = TfliteModel(model_path)(differences_m)
    pseudoranges_m = differences_m @ np.linalg.pinv(compute_pair_differences(np.eye(len(MICROPHONES_M))))
    range_errors_m = np.full(pseudoranges_m.shape, sample_length_m / 3)
    mixture = solve_positions(geometry, array.temperature, pseudoranges_m, range_errors_m, initial_m)

    for method, estimates_m in {"network": initial_m, "refined": mixture.compute_mean_positions()}.items():
        errors_m = np.hypot(*(estimates_m - sources_m).T[:2])
        print_result(method, mean_m=errors_m.mean(), worst_m=errors_m.max(), beyond_1m=(errors_m > 1).mean())
