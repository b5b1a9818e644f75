"""Simulated seasons of song events, with the bird behind each.

The behaviour differs on purpose from the census model: birds prefer some themes on some perches, abandon
perches, take days off and answer their neighbours, and position errors are biased and understated.
"""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from station.census.observation import Observation
from station.census.site_songs import RADIUS_90_PER_SIGMA, SiteSongs
from station.core.constants import SECONDS_PER_DAY

MIN_SONG_COUNT = 5  # located songs with which a bird belongs to the true count; fewer in a short season


@dataclass(frozen=True, kw_only=True)
class Regime:
    """The birds, the recorder and the faults of one season."""

    day_count: int = 14
    morning_h: float = 3.0
    duty_cycle_s: tuple[float, float] = (1.0, 1.0)  # recorded, and the period
    has_clock: bool = True  # otherwise each period of the duty cycle is its own timeline
    resident_count: int = 8
    spacing_m: float = 25.0  # between neighbouring territories
    territory_sigma: float = 0.22  # as a fraction of the spacing
    perch_count: int = 4  # the mean; 0 for a new position in every bout
    perch_turnover: float = 0.0  # probability that a perch is used for only part of the season
    repertoire_size: int = 3  # the mean; 0 for no themes at all
    sharing_probability: float = 0.2  # that a theme is copied from one of the three nearest birds
    theme_switch_probability: float = 0.02  # between two songs of a bout
    perch_theme_preference: float = 0.0  # deviation of a theme's log weight between perches
    bouts_per_hour: float = 3.0
    songs_per_bout: float = 12.0
    song_interval_s: float = 10.0
    move_probability: float = 0.3  # that the next bout follows within seconds
    answer_probability: float = 0.1  # that a bout makes the nearest bird start one, with that theme if shared
    floater_count: int = 0
    replacement_count: int = 0
    misnamed_fraction: float = 0.03
    unnamed_fraction: float = 0.1
    duplicated_fraction: float = 0.1  # of themes that are learned twice; 70% of those are known to be so
    unlocated_fraction: float = 0.1  # at the array; it grows with range
    false_fraction: float = 0.02
    error_at_30_m: float = 1.5  # the stated 90% bound; it grows with the square of the range
    error_understatement: float = 1.0
    outlier_fraction: float = 0.01  # of songs at a random wrong position
    mirrored_fraction: float = 0.0  # of songs at a wrong position that is fixed for their perch
    echo_fraction: float = 0.0  # of songs that are reported a second time, at that position


@dataclass(frozen=True, kw_only=True)
class Season:
    """The events in chronological order, and the truth."""

    songs: SiteSongs
    theme_groups: np.ndarray
    bird: np.ndarray  # per song; -1 for a false event
    bird_count: int  # residents, replacements and floaters with enough located songs
    floater_count: int  # among them


@dataclass(frozen=True, kw_only=True)
class Bird:
    """Positions are complex, in metres."""

    centre_m: complex
    sigma_m: float
    perches_m: np.ndarray
    perch_weights: np.ndarray  # shape (days, perches)
    themes: np.ndarray
    theme_weights: np.ndarray  # shape (perches, themes)
    daily_rates: np.ndarray  # bouts per hour


def simulate_season(regime, seed):
    """Return the season that `seed` draws from `regime`."""
    rng = np.random.default_rng(seed)
    birds = _create_birds(regime, rng)
    bouts = [bout for day in range(regime.day_count) for bout in _simulate_morning(birds, day, regime, rng)]
    bird, start_s, perch_m, theme = (np.concatenate(column) for column in zip(*bouts, strict=True))
    false_count = round(regime.false_fraction * len(bird))
    false_start_s = rng.integers(regime.day_count, size=false_count) * SECONDS_PER_DAY
    radius_m = np.abs(perch_m).max()
    bird = np.r_[bird, np.full(false_count, -1)]
    start_s = np.r_[start_s, false_start_s + rng.uniform(0, 3600 * regime.morning_h, false_count)]
    perch_m = np.r_[perch_m, _draw_normal(rng, false_count) * radius_m / 2]
    theme = np.r_[theme, np.full(false_count, -1)]

    recorded_s, period_s = regime.duty_cycle_s
    rows = np.flatnonzero(start_s % period_s < recorded_s)
    echo_rows = rows[rng.random(len(rows)) < regime.echo_fraction]
    is_echo = np.r_[np.zeros(len(rows), dtype=bool), np.ones(len(echo_rows), dtype=bool)]
    rows = np.r_[rows, echo_rows]
    start_s = start_s[rows] + is_echo * rng.uniform(0, 0.15, len(rows))
    order = np.argsort(start_s)
    rows = rows[order]
    start_s = start_s[order]
    bird = bird[rows]
    positions = _observe_positions(perch_m[rows], is_echo[order], regime, rng)
    theme, theme_groups = _observe_themes(theme[rows], start_s, regime, rng)
    timeline = np.zeros(len(rows), dtype=int) if regime.has_clock else 1 + (start_s // period_s).astype(int)
    start_s = start_s if regime.has_clock else start_s % period_s
    songs = SiteSongs(
        timeline=timeline,
        start_s=start_s,
        end_s=start_s + rng.uniform(1.5, 2.5, len(rows)),
        theme=theme,
        species=np.full(len(rows), -1),
        **positions,
    )
    located_counts = np.bincount(bird[(bird >= 0) & ~np.isnan(songs.x_m)], minlength=len(birds))
    is_counted = located_counts >= min(MIN_SONG_COUNT, np.sqrt(located_counts.max()) / 3)
    return Season(
        songs=songs,
        theme_groups=theme_groups,
        bird=bird,
        bird_count=int(is_counted.sum()),
        floater_count=int(is_counted[len(birds) - regime.floater_count :].sum()),
    )


def _draw_normal(rng, count):
    return rng.normal(size=count) + 1j * rng.normal(size=count)


def _create_birds(regime, rng):
    """Return the residents, on a jittered hexagonal lattice, then the replacements and the floaters."""
    steps = np.arange(-20, 21)
    lattice = (steps[:, None] + steps * np.exp(1j * np.pi / 3)).ravel() + _draw_normal(rng, 1)
    centres_m = lattice[np.argsort(np.abs(lattice))[: regime.resident_count]]
    centres_m = (centres_m + 0.15 * _draw_normal(rng, len(centres_m))) * regime.spacing_m
    days = np.arange(regime.day_count)
    birds = []
    for centre_m in centres_m:
        birds.append(_create_bird(centre_m, birds, regime, rng))
    for resident in birds[: regime.replacement_count]:
        last_day = int(rng.uniform(0.25, 0.75) * regime.day_count)
        perches_m = resident.perches_m if rng.random() < 0.6 else None
        successor = _create_bird(resident.centre_m, birds, regime, rng, perches_m=perches_m)
        resident.daily_rates[days > last_day] = 0
        successor.daily_rates[days <= last_day + rng.integers(2)] = 0
        birds.append(successor)
    for _ in range(regime.floater_count):
        centre_m = rng.choice(centres_m) + 0.5 * regime.spacing_m * _draw_normal(rng, 1)[0]
        floater = _create_bird(centre_m, birds, regime, rng)
        first_day = rng.integers(regime.day_count)
        floater.daily_rates[(days < first_day) | (days > first_day + rng.integers(2))] = 0
        floater.daily_rates[:] *= 0.4
        birds.append(floater)
    return birds


def _create_bird(centre_m, others, regime, rng, perches_m=None):
    sigma_m = regime.territory_sigma * regime.spacing_m * rng.lognormal(0, 0.25)
    if perches_m is None:
        perches_m = centre_m + sigma_m * _draw_normal(rng, 1 + rng.poisson(max(regime.perch_count - 1, 0)))
    perch_weights = np.tile(rng.gamma(1.5, size=len(perches_m)), (regime.day_count, 1))
    for perch in np.flatnonzero(rng.random(len(perches_m)) < regime.perch_turnover):
        is_before = np.arange(regime.day_count) < rng.integers(regime.day_count)
        perch_weights[is_before if rng.random() < 0.5 else ~is_before, perch] *= 1e-4

    neighbours = sorted(others, key=lambda other: abs(other.centre_m - centre_m))[:3]
    first_new_theme = 1 + max((other.themes.max() for other in others), default=-1)
    size = int(np.clip(round(regime.repertoire_size * rng.uniform(0.7, 1.3)), 1, 20))
    themes = np.arange(first_new_theme, first_new_theme + size)
    for index in np.flatnonzero(rng.random(size) < regime.sharing_probability * bool(neighbours)):
        themes[index] = rng.choice(neighbours[rng.integers(len(neighbours))].themes)
    preferences = rng.lognormal(0, regime.perch_theme_preference, (len(perches_m), size))
    theme_weights = rng.gamma(2, size=size) * preferences
    daily_rates = regime.bouts_per_hour * rng.lognormal(0, 0.5) * rng.gamma(3, 1 / 3, regime.day_count)
    daily_rates *= np.exp(rng.normal(0, 0.7) * np.linspace(-1, 1, regime.day_count))
    daily_rates[1:] *= rng.random(regime.day_count - 1) > 0.1
    return Bird(
        centre_m=centre_m,
        sigma_m=sigma_m,
        perches_m=perches_m,
        perch_weights=perch_weights / perch_weights.sum(axis=1, keepdims=True),
        themes=themes,
        theme_weights=theme_weights / theme_weights.sum(axis=1, keepdims=True),
        daily_rates=daily_rates,
    )


def _simulate_morning(birds, day, regime, rng):
    """Yield the columns (bird, start, perch, theme) of each bout. Most bouts are early in the morning."""
    centres_m = np.array([bird.centre_m for bird in birds])
    is_present = np.array([bird.daily_rates[day] > 0 for bird in birds])
    pending = [
        (start_s, index, -1)
        for index, bird in enumerate(birds)
        for start_s in rng.beta(1, 1.6, rng.poisson(bird.daily_rates[day] * regime.morning_h))
        * (3600 * regime.morning_h)
    ]
    heapq.heapify(pending)
    busy_until_s = np.zeros(len(birds))
    while pending:
        start_s, index, theme = heapq.heappop(pending)
        if start_s < busy_until_s[index]:
            continue
        bird = birds[index]
        perch = rng.choice(len(bird.perches_m), p=bird.perch_weights[day])
        new_position_m = bird.centre_m + bird.sigma_m * _draw_normal(rng, 1)[0]
        position_m = bird.perches_m[perch] if regime.perch_count and rng.random() > 0.03 else new_position_m
        song_count = 1 + rng.poisson(rng.gamma(2, (regime.songs_per_bout - 1) / 2))
        times_s = start_s + np.cumsum(3 + rng.gamma(5, (regime.song_interval_s - 3) / 5, song_count))
        themes = rng.choice(bird.themes, song_count + 1, p=bird.theme_weights[perch])
        themes[0] = theme if theme in bird.themes else themes[0]
        themes = themes[np.cumsum(rng.random(song_count) < regime.theme_switch_probability)]
        yield (
            np.full(song_count, index),
            day * SECONDS_PER_DAY + times_s,
            np.full(song_count, position_m),
            themes,
        )
        busy_until_s[index] = times_s[-1]
        if rng.random() < regime.move_probability:
            heapq.heappush(pending, (times_s[-1] + rng.exponential(15), index, -1))
        if rng.random() < regime.answer_probability and is_present.sum() > 1:
            distances_m = np.where(is_present, np.abs(centres_m - position_m), np.inf)
            distances_m[index] = np.inf
            heapq.heappush(pending, (start_s + rng.uniform(5, 40), int(distances_m.argmin()), themes[0]))


def _observe_positions(perch_m, is_echo, regime, rng):
    """Return the position columns. Errors are heavy-tailed and mostly radial, with a bias for each perch."""
    count = len(perch_m)
    perches_m, perch = np.unique(perch_m, return_inverse=True)
    is_mirrored = is_echo | (rng.random(count) < regime.mirrored_fraction)
    position_m = perch_m + is_mirrored * 12 * _draw_normal(rng, len(perches_m))[perch]
    position_m += (rng.random(count) < regime.outlier_fraction) * 20 * _draw_normal(rng, count)
    range_m = np.abs(position_m)
    major_m = np.minimum(0.2 + regime.error_at_30_m * (range_m / 30) ** 2, 0.5 + 0.3 * range_m)
    major_m *= rng.lognormal(0, 0.25, count)
    minor_m = np.minimum(major_m, 0.2 + 0.02 * range_m)
    errors = 0.7 * _draw_normal(rng, count) / np.sqrt(rng.gamma(3, 1 / 3, count))
    errors += 0.6 * _draw_normal(rng, len(perches_m))[perch]
    errors *= regime.error_understatement / RADIUS_90_PER_SIGMA
    direction = position_m / range_m
    position_m += direction * (errors.real * major_m + 1j * errors.imag * minor_m)
    position_m += 0.3 * _draw_normal(rng, count)  # the bird's movement on its perch
    is_unlocated = rng.random(count) < regime.unlocated_fraction * np.minimum(1 + range_m / 40, 3)
    columns = {
        "x_m": position_m.real,
        "y_m": position_m.imag,
        "error_m": np.maximum(0.8 * major_m, minor_m),
        "major_m": major_m,
        "minor_m": minor_m,
        "azimuth_deg": (90 - np.degrees(np.angle(direction))) % 180,
    }
    return {name: np.where(is_unlocated, np.nan, values) for name, values in columns.items()}


def _observe_themes(true_theme, start_s, regime, rng):
    """Return the reported themes and their groups. A misnamed song mostly takes one similar theme."""
    count = len(true_theme)
    theme_count = true_theme.max() + 1
    if not regime.repertoire_size:
        return np.full(count, -1), np.arange(0)
    random_theme = rng.choice(true_theme[true_theme >= 0], count)
    similar_theme = rng.integers(theme_count, size=theme_count)[true_theme]
    wrong_theme = np.where((rng.random(count) < 0.6) & (true_theme >= 0), similar_theme, random_theme)
    theme = np.where(
        rng.random(count) < np.where(true_theme < 0, 0.3, regime.misnamed_fraction), wrong_theme, true_theme
    )

    # From a random time on, a duplicate takes a part of its theme's songs.
    shares = (rng.random(theme_count) < regime.duplicated_fraction) * rng.uniform(0.1, 0.6, theme_count)
    onsets_s = rng.uniform(0, 0.6 * start_s[-1], theme_count)
    is_duplicate = (theme >= 0) & (rng.random(count) < shares[theme]) & (start_s > onsets_s[theme])
    theme = theme + theme_count * is_duplicate
    theme[rng.random(count) < regime.unnamed_fraction] = -1
    is_spurious = rng.random(count) < regime.misnamed_fraction / 10  # learned from this one song
    theme[is_spurious] = 2 * theme_count + np.arange(is_spurious.sum())
    groups = np.arange(2 * theme_count + is_spurious.sum())
    groups[theme_count : 2 * theme_count] -= theme_count * (rng.random(theme_count) < 0.7)
    return theme, groups


def list_observations(songs):
    """Return the columns as the tracker's input."""
    columns = (songs.timeline, songs.start_s, songs.end_s, songs.x_m, songs.y_m, songs.error_m, songs.theme)
    return [
        Observation(
            id=str(index),
            site="meadow",
            timeline=str(timeline or ""),
            start_s=start_s,
            end_s=end_s,
            x=None if math.isnan(x_m) else x_m,
            y=y_m,
            error_m=error_m,
            theme=None if theme < 0 else str(theme),
            species=None,
        )
        for index, (timeline, start_s, end_s, x_m, y_m, error_m, theme) in enumerate(
            zip(*(column.tolist() for column in columns), strict=True)
        )
    ]
