"""Recover a site's microphones and origin from its events, for a file that has no deployment."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import least_squares

from station.config.schema import ArrayConfig, Origin
from station.core.arrays import FloatArray
from station.core.events import SongEvent
from station.core.partial_events import AnySongEvent
from station.localization.geometry import compute_speed_of_sound

MAX_SONG_COUNT = 200
MAX_MICROPHONE_COUNT = 8  # the time grows with its square
MAX_RANGE_M = 10_000
START_COUNT = 24
MAX_EVALUATION_COUNT = 60
RANGE_ERROR_M = 0.03  # of a range difference at a song's position
BEARING_ERROR_RAD = math.radians(0.5)
HEIGHT_PRIOR_M = (1.0, 2.0)  # mean and standard deviation
HEIGHT_SPREAD_M = 0.5  # among the microphones
MAX_MEDIAN_RESIDUAL = 2.0  # in standard deviations
MAX_POSITION_ERROR_M = 0.5  # standard deviation, and disagreement between solutions that fit equally
RIVAL_COST = 3.0  # above the best solution's, within which another fits equally


def infer_array(events: Sequence[AnySongEvent]) -> ArrayConfig:
    """Return what the events determine. The origin is a song's position, which suffices for sunrise."""
    positions = (event.position for event in events if event.position)
    origins = (
        Origin(latitude=position.latitude, longitude=position.longitude, bearing_deg=0)
        for position in positions
        if position.latitude is not None and position.longitude is not None and abs(position.latitude) < 89
    )
    microphones_m = estimate_microphones([event for event in events if isinstance(event, SongEvent)])
    return ArrayConfig(microphones=microphones_m, origin=next(origins, None))


def estimate_microphones(events: Sequence[SongEvent]) -> tuple[tuple[float, float, float], ...]:
    """Solve the localization equations for the microphones. Return none unless the solution is unique."""
    rows = [
        (event.position, event.bearing, event.evidence.delays_s, event.temperature.celsius)
        for event in events
        if event.position and event.bearing and event.evidence and None not in event.evidence.delays_s
    ][:MAX_SONG_COUNT]
    if len({len(row[2]) for row in rows}) != 1:
        return ()
    sources_m = np.array([(position.x, position.y, position.z) for position, *_ in rows])
    bearings_rad = np.radians([row[1].degrees for row in rows])
    ranges_m = np.array([np.array(row[2]) * compute_speed_of_sound(row[3]) for row in rows])
    is_plausible = (
        np.abs(ranges_m).max(initial=0) < MAX_RANGE_M and np.abs(sources_m[:, 2]).max() < MAX_RANGE_M
    )
    if not (is_plausible and 3 < ranges_m.shape[1] <= MAX_MICROPHONE_COUNT):
        return ()

    def compute_residuals(coordinates_m: FloatArray) -> FloatArray:
        microphones_m = coordinates_m.reshape(-1, 3)
        errors_m = np.linalg.norm(sources_m[:, None] - microphones_m, axis=2) - ranges_m
        east_m, north_m = (sources_m - microphones_m.mean(axis=0)).T[:2]
        angles_rad = (np.arctan2(east_m, north_m) - bearings_rad + np.pi) % (2 * np.pi) - np.pi
        heights_m = microphones_m[:, 2]
        parts = [
            (errors_m - errors_m.mean(axis=1, keepdims=True)).ravel() / RANGE_ERROR_M,
            angles_rad / BEARING_ERROR_RAD,
            (heights_m - heights_m.mean()) / HEIGHT_SPREAD_M,
            [(heights_m.mean() - HEIGHT_PRIOR_M[0]) / HEIGHT_PRIOR_M[1]],
        ]
        return np.concatenate(parts)

    rng = np.random.default_rng(0)
    scale_m = np.abs(ranges_m).max() / 2
    starts_m = rng.normal(sources_m.mean(axis=0), (scale_m, scale_m, 0), (START_COUNT, ranges_m.shape[1], 3))
    starts_m[..., 2] = HEIGHT_PRIOR_M[0]
    fits = [
        least_squares(compute_residuals, start_m.ravel(), loss="soft_l1", max_nfev=MAX_EVALUATION_COUNT)
        for start_m in starts_m
    ]
    best = min(fits, key=lambda fit: fit.cost)
    information = best.jac.T @ best.jac + 1e-9 * np.eye(best.x.size)
    deviations_m = [np.sqrt(np.abs(np.diag(np.linalg.inv(information))))]
    deviations_m += [np.abs(fit.x - best.x) for fit in fits if fit.cost < best.cost + RIVAL_COST]
    horizontal_error_m = np.reshape(deviations_m, (-1, 3))[:, :2].max()
    if horizontal_error_m > MAX_POSITION_ERROR_M or np.median(np.abs(best.fun)) > MAX_MEDIAN_RESIDUAL:
        return ()
    return tuple((x_m, y_m, z_m) for x_m, y_m, z_m in best.x.reshape(-1, 3).round(2).tolist())
