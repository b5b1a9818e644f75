"""Select the bouts that the partition is estimated from, and find which of them are concurrent."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from station.census.bout_linking import Bouts
from station.census.count_table import CountTable
from station.census.positions import Positions
from station.core.arrays import BoolArray, FloatArray, IntArray
from station.core.constants import SECONDS_PER_DAY

GOLDEN_RATIO = 0.6180339887498949  # its multiples modulo 1 are evenly spread


@dataclass(frozen=True, kw_only=True)
class BoutSampleParameters:
    """Which bouts are reliable, and how much a concurrent pair weighs."""

    min_length_fraction: float = 0.26  # of the median song's bout; shorter ones are often false or misplaced
    max_min_song_count: float = 4  # limits the song count that this asks for
    sparse_fraction: float = 0.3  # a theme with less of its songs in long bouts keeps its short ones
    max_compact_sigma_m: float = 8.0  # if they scatter less than this, or half as widely as all bouts
    min_host_ratio: float = 4.0  # a bout within one this much longer, with its theme, may be misplaced songs
    max_guest_fraction: float = 0.3  # if it is no longer than this fraction of the median song's bout
    max_bout_count: int = 20_000
    slice_s: float = 600.0  # beyond that count, busy perches keep only some time slices of this length
    max_lag: int = 48  # later bouts that each is compared with
    max_pair_count: int = 150_000  # of concurrent bouts; the nearest are kept
    min_distance_m: float = 3.0  # alternation is evidence only between positions this far apart ...
    min_mahalanobis_distance: float = 9.0  # ... and this far in squared units of their errors
    max_alternation_weight: float = 4.0
    succession_weight: float = 1.0  # of two single songs in immediate succession
    succession_scale_s: float = 20.0
    period_count: int = 16  # parts of the season in which presence is compared
    window_count: int = 64  # parts in which concurrency is predicted


BOUT_SAMPLE_PARAMETERS = BoutSampleParameters()


@dataclass(frozen=True, kw_only=True)
class Concurrency:
    """Pairs of bouts, with the evidence that they come from two birds."""

    first: IntArray
    second: IntArray
    alternation: FloatArray  # a weight that grows with the number of alternating songs
    overlap: FloatArray  # the number of overlapping songs, at most 3
    max_distance_m: float  # pairs that are farther apart were left out; usually infinite


@dataclass(frozen=True, kw_only=True)
class BoutSample:
    """The observations of the model. The tables have a row per bout."""

    indices: IntArray  # among all bouts
    positions: Positions
    position_weight: FloatArray  # low for an imprecise position, and for one that few songs confirm
    song_count: IntArray
    duration_s: FloatArray
    day: IntArray
    perch: IntArray
    theme: IntArray
    period: IntArray  # -1 if undated
    window: IntArray
    window_duration_s: FloatArray  # per window: the sum of its days' spans from first to last song
    themes: CountTable
    species: CountTable
    concurrency: Concurrency

    def __len__(self) -> int:
        return len(self.indices)


def assign_periods(bouts: Bouts, parameters: BoutSampleParameters) -> IntArray:
    """Return each bout's period, or -1 if it is undated."""
    periods = np.full(len(bouts.start_s), -1, dtype=np.int32)
    periods[bouts.is_dated] = _group_days(bouts.start_s[bouts.is_dated], parameters.period_count)
    return periods


def find_reliable_bouts(
    bouts: Bouts, overlaps: CountTable, echoes: CountTable, parameters: BoutSampleParameters
) -> BoolArray:
    """Exclude bouts that are unusually short, or probably misplaced songs or echoes of a longer bout."""
    lengths = bouts.song_count
    cumulative_song_counts = np.cumsum(np.bincount(lengths, lengths))
    median_length = np.searchsorted(cumulative_song_counts, cumulative_song_counts[-1] / 2)
    is_reliable = lengths >= min(
        parameters.min_length_fraction * median_length, parameters.max_min_song_count
    )
    # A theme or species that is heard mostly in short bouts belongs to a distant or sparse singer.
    for table in (bouts.theme_counts, bouts.species):
        song_counts = table.counts * (lengths / np.maximum(table.row_totals, 1))[table.rows]
        totals = np.bincount(table.columns, song_counts)
        is_sparse = (
            np.bincount(table.columns, song_counts * is_reliable[table.rows])
            < parameters.sparse_fraction * totals
        )
        is_sparse &= (totals >= 2) & _find_compact_columns(table, bouts.positions, parameters)
        is_reliable[table.rows[is_sparse[table.columns]]] = True

    shorter = np.where(lengths[echoes.rows] < lengths[echoes.columns], echoes.rows, echoes.columns)
    is_reliable[shorter[echoes.counts > 0.6 * lengths[shorter]]] = False
    for first, second in _generate_neighbours(bouts.start_s, bouts.end_s, parameters.max_lag):
        is_nested = is_reliable[second] & (
            bouts.end_s[second] < bouts.end_s[first] + parameters.succession_scale_s
        )
        is_nested &= (parameters.min_host_ratio * lengths[second] <= lengths[first]) & (
            bouts.theme[second] >= 0
        )
        is_nested &= lengths[second] <= max(1, parameters.max_guest_fraction * median_length)
        hosts = first[is_nested]
        guests = second[is_nested]
        has_theme = bouts.theme_counts.get_counts(hosts, bouts.theme[guests]) > 0
        is_reliable[guests[has_theme & (overlaps.get_counts(hosts, guests) == 0)]] = False
    is_reliable[lengths.argmax()] = True
    return is_reliable


def sample_bouts(
    bouts: Bouts,
    is_reliable: BoolArray,
    periods: IntArray,
    overlaps: CountTable,
    parameters: BoutSampleParameters,
) -> BoutSample:
    """Return the reliable bouts, thinned to about `max_bout_count`."""
    indices = np.flatnonzero(is_reliable)
    perch_sizes = np.bincount(bouts.perch[indices])
    max_size = float(perch_sizes.max())
    while np.minimum(perch_sizes, max_size).sum() > parameters.max_bout_count:
        max_size *= 0.9
    sampling_keys = bouts.start_s[indices] // parameters.slice_s * GOLDEN_RATIO % 1
    sampling_keys -= sampling_keys.min()
    indices = indices[sampling_keys * perch_sizes[bouts.perch[indices]] < max_size]

    start_s = bouts.start_s[indices]
    end_s = bouts.end_s[indices]
    window = _group_days(start_s, parameters.window_count)
    _, day_firsts, day = np.unique(start_s // SECONDS_PER_DAY, return_index=True, return_inverse=True)
    day_spans_s = np.maximum.reduceat(end_s, day_firsts) - start_s[day_firsts]
    rows = np.full(len(is_reliable), -1)
    rows[indices] = np.arange(len(indices))
    perch_song_counts = np.bincount(bouts.perch, bouts.song_count)
    confirming_count = np.median(perch_song_counts[bouts.perch[indices]]) / 3
    return BoutSample(
        indices=indices,
        positions=bouts.positions.select_rows(indices),
        position_weight=np.minimum(perch_song_counts[bouts.perch[indices]] / confirming_count, 1)
        / (bouts.positions.variances_m2[indices] + 25),
        song_count=bouts.song_count[indices],
        duration_s=end_s - start_s,
        day=day,
        perch=bouts.perch[indices],
        theme=bouts.theme[indices],
        period=periods[indices],
        window=window,
        window_duration_s=np.bincount(window[day_firsts], day_spans_s) + 60,
        themes=bouts.themes.merge_rows(rows, len(indices)),
        species=bouts.species.merge_rows(rows, len(indices)),
        concurrency=_find_concurrency(bouts, indices, overlaps, parameters),
    )


def _find_compact_columns(
    table: CountTable, positions: Positions, parameters: BoutSampleParameters
) -> BoolArray:
    """Return whether each column's bouts are concentrated as a bird's are, and not scattered like noise."""
    counts = np.maximum(np.bincount(table.columns), 1)
    variances_m2 = -2 * np.bincount(table.columns, positions.variances_m2[table.rows]) / counts
    for values_m in (positions.x_m, positions.y_m):
        offsets_m = values_m[table.rows] - values_m.mean()
        variances_m2 += (
            np.bincount(table.columns, offsets_m**2) / counts
            - (np.bincount(table.columns, offsets_m) / counts) ** 2
        ) / 2
    return variances_m2 < max(positions.spread_m2 / 4, parameters.max_compact_sigma_m**2)


def _group_days(start_s: FloatArray, group_count: int) -> IntArray:
    """Divide ascending times into at most `group_count` similarly large groups of whole days."""
    days = start_s // SECONDS_PER_DAY
    return np.unique(np.searchsorted(days, days) * group_count // max(1, len(days)), return_inverse=True)[1]


def _generate_neighbours(
    start_s: FloatArray, end_s: FloatArray, max_lag: int
) -> Iterator[tuple[IntArray, IntArray]]:
    """Yield the pairs of intervals of which the second starts within the first, one lag at a time."""
    lags = np.searchsorted(start_s, end_s) - np.arange(len(start_s)) - 1
    for lag in range(1, min(int(lags.max()), max_lag) + 1):
        first = np.flatnonzero(lags >= lag)
        yield first, first + lag


def _find_concurrency(
    bouts: Bouts, indices: IntArray, overlaps: CountTable, parameters: BoutSampleParameters
) -> Concurrency:
    start_s = bouts.start_s[indices]
    end_s = bouts.end_s[indices]
    song_counts = bouts.song_count[indices]
    rates_hz = song_counts / np.maximum(end_s - start_s, 0.1)
    columns = [
        (np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.float32))
    ]
    for first, second in _generate_neighbours(
        start_s, end_s + 2 * parameters.succession_scale_s, parameters.max_lag
    ):
        shared_s = np.minimum(end_s[first], end_s[second]) - start_s[second]
        alternating_count = shared_s * np.minimum(rates_hz[first], rates_hz[second])
        # A bird that ends a bout often starts the next nearby, but rarely after a single song.
        succession = parameters.succession_weight / np.minimum(song_counts[first], song_counts[second]) ** 2
        succession *= np.exp(-np.abs(shared_s) / parameters.succession_scale_s)
        weights = np.where(
            shared_s > 0,
            np.minimum(0.7 + 0.5 * alternating_count, parameters.max_alternation_weight),
            succession,
        )
        pair = (indices[first], indices[second])
        distances, _ = bouts.positions.compare_pairs(
            *pair, parameters.min_distance_m / parameters.min_mahalanobis_distance**0.5
        )
        overlap = np.minimum(overlaps.get_counts(*pair), 3)
        weights *= (distances > parameters.min_mahalanobis_distance) | (overlap > 0)
        is_kept = weights > 0.02
        columns.append(
            (
                first[is_kept].astype(np.int32),
                second[is_kept].astype(np.int32),
                weights[is_kept].astype(np.float32),
                overlap[is_kept].astype(np.float32),
            )
        )
    first, second, alternation, overlap = (np.concatenate(column) for column in zip(*columns, strict=True))
    positions_m = (bouts.positions.x_m + 1j * bouts.positions.y_m)[indices]
    distances_m = np.abs(positions_m[first] - positions_m[second])
    limit = parameters.max_pair_count
    max_distance_m = float(np.partition(distances_m, limit)[limit]) if len(first) > limit else np.inf
    is_kept = distances_m < max_distance_m
    return Concurrency(
        first=first[is_kept],
        second=second[is_kept],
        alternation=alternation[is_kept],
        overlap=overlap[is_kept],
        max_distance_m=max_distance_m,
    )
