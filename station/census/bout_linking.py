"""Link located songs into bouts: runs of songs from one perch, which the model takes as its observations."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from station.census.count_table import CountTable
from station.census.positions import Positions, find_perches
from station.census.sequence import SongSequence
from station.core.arrays import BoolArray, FloatArray, IntArray

BLOCK_SIZE = 16_384  # songs that are compared at once, which fit in the processor's cache
MAX_OVERLAP_COUNT = 300_000  # more pairs of songs are thinned, to bound the memory


@dataclass(frozen=True, kw_only=True)
class BoutLinkParameters:
    """The log odds that a song continues the bout of an earlier song. See docs/method.md for the tuning."""

    max_pause_s: float = 90.0
    pause_scale_s: float = 60.0  # the log odds fall by 1 in this time
    max_lag: int = 128  # earlier songs that each is compared with
    movement_sigma_m: float = 0.8  # of a bird on its perch, between two songs
    background_area_m2: float = 300.0  # within which one song of another bird is expected
    same_theme_log_odds: float = 1.0
    other_theme_log_odds: float = -1.5
    other_species_log_odds: float = -4.0
    min_overlap_s: float = 0.25  # one bird's songs overlap no longer
    max_overlap_lag: int = 4  # earlier songs that each is tested against
    duplicate_onset_s: float = 0.2  # within which two events of one theme may be one song and its echo
    max_duration_s: float = 400.0  # longer bouts are cut, which limits the effect of a wrong link
    perch_sigma_m: float = 1.0  # between the bouts of one perch, beyond their errors
    max_perch_distance: float = 4.5  # squared Mahalanobis distance


BOUT_LINK_PARAMETERS = BoutLinkParameters()


@dataclass(frozen=True, kw_only=True)
class Bouts:
    """Bouts in the order of their start. Each row of a table sums to 1, or to 0 if nothing is named."""

    start_s: FloatArray
    end_s: FloatArray
    song_count: IntArray
    is_dated: BoolArray
    positions: Positions
    perch: IntArray
    theme: IntArray  # the most frequent, or -1
    theme_counts: CountTable  # of songs
    themes: CountTable
    species: CountTable


def link_songs(songs: SongSequence, positions: Positions, parameters: BoutLinkParameters) -> IntArray:
    """Return each song's bout, by linking it to its most probable predecessor, if that has odds over 1."""
    song_count = len(songs.start_s)
    roots = np.arange(song_count)
    best_log_odds = np.zeros(song_count)
    ranges_m2 = (40 * (positions.variances_m2 + parameters.movement_sigma_m**2)).astype(np.float32)
    for later, earlier in _generate_lagged_slices(songs.start_s, parameters.max_pause_s, parameters.max_lag):
        offsets_m2 = (positions.x_m[later] - positions.x_m[earlier]) ** 2
        offsets_m2 += (positions.y_m[later] - positions.y_m[earlier]) ** 2
        is_near = offsets_m2 < ranges_m2[later] + ranges_m2[earlier]
        is_near &= songs.start_s[later] - songs.start_s[earlier] < parameters.max_pause_s
        offsets = np.flatnonzero(is_near)
        second = offsets + later.start
        first = offsets + earlier.start
        log_odds = _compute_link_log_odds(songs, positions, first, second, parameters)
        is_better = log_odds > best_log_odds[second]
        roots[second[is_better]] = first[is_better]
        best_log_odds[second[is_better]] = log_odds[is_better]
    while not np.array_equal(roots[roots], roots):
        roots = roots[roots]
    parts = ((songs.start_s - songs.start_s[roots]) // parameters.max_duration_s).astype(np.int64)
    _, firsts, bouts = np.unique(parts * song_count + roots, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts)).astype(np.int32)[bouts]


def describe_bouts(
    songs: SongSequence, positions: Positions, song_bouts: IntArray, parameters: BoutLinkParameters
) -> Bouts:
    """Return the summaries of the bouts that `link_songs` has found."""
    song_counts = np.bincount(song_bouts)
    firsts = np.unique(song_bouts, return_index=True)[1]
    end_s = np.zeros(len(firsts))
    np.maximum.at(end_s, song_bouts, songs.start_s + songs.duration_s)
    centres = positions.average_groups(song_bouts, parameters.movement_sigma_m**2)
    theme_counts = CountTable.from_entries(song_bouts, songs.theme, None, (len(firsts), songs.theme_count))
    species_counts = CountTable.from_entries(
        song_bouts, songs.species, None, (len(firsts), songs.species_count)
    )
    return Bouts(
        start_s=songs.start_s[firsts],
        end_s=end_s,
        song_count=song_counts,
        is_dated=songs.is_dated[firsts],
        positions=centres,
        perch=find_perches(
            centres, np.sqrt(song_counts), parameters.perch_sigma_m, parameters.max_perch_distance
        ),
        theme=theme_counts.find_top_columns()[:, 0],
        theme_counts=theme_counts,
        themes=_compute_shares(theme_counts),
        species=_compute_shares(species_counts),
    )


def count_overlaps(
    songs: SongSequence, song_bouts: IntArray, parameters: BoutLinkParameters
) -> tuple[CountTable, CountTable]:
    """Count the songs that overlap, and those that may be echoes, for pairs of bouts with the lower first."""
    pair_lists: list[list[IntArray]] = [[np.empty((2, 0), dtype=np.int32)] for _ in range(2)]
    max_lag = parameters.max_overlap_lag
    for later, earlier in _generate_lagged_slices(songs.start_s, float(songs.duration_s.max()), max_lag):
        for pairs, is_selected in zip(
            pair_lists, _classify_overlaps(songs, earlier, later, parameters), strict=True
        ):
            is_selected &= song_bouts[later] != song_bouts[earlier]
            pairs.append(np.sort([song_bouts[earlier][is_selected], song_bouts[later][is_selected]], axis=0))
    size = int(song_bouts.max()) + 1
    tables = []
    for pairs in pair_lists:
        first, second = np.concatenate(pairs, axis=1)
        step = 1 + len(first) // MAX_OVERLAP_COUNT
        tables.append(CountTable.from_entries(first[::step], second[::step], None, (size, size)))
    return tables[0], tables[1]


def _generate_lagged_slices(
    start_s: FloatArray, max_delay_s: float, max_lag: int
) -> Iterator[tuple[slice, slice]]:
    """Yield slices of later and of earlier songs, which cover all pairs within both limits."""
    for start in range(0, len(start_s), BLOCK_SIZE):
        stop = min(start + BLOCK_SIZE, len(start_s))
        lags = np.arange(start, stop) - np.searchsorted(start_s, start_s[start:stop] - max_delay_s)
        for lag in range(1, min(int(lags.max()), max_lag) + 1):
            yield slice(max(start, lag), stop), slice(max(start, lag) - lag, stop - lag)


def _classify_overlaps(
    songs: SongSequence, first: IntArray | slice, second: IntArray | slice, parameters: BoutLinkParameters
) -> tuple[BoolArray, BoolArray]:
    """Return whether two songs are simultaneous and distinct, and whether one may be the other's echo."""
    delay_s = songs.start_s[second] - songs.start_s[first]
    overlap_s = np.minimum(songs.duration_s[first] - delay_s, songs.duration_s[second])
    is_echo = (delay_s < parameters.duplicate_onset_s) & (_compare_codes(songs.theme, first, second) >= 0)
    return (overlap_s > parameters.min_overlap_s) & ~is_echo, is_echo


def _compare_codes(codes: IntArray, first: IntArray | slice, second: IntArray | slice) -> IntArray:
    """Return 1 for equal codes, -1 for different ones, and 0 if either is unknown."""
    return np.where(codes[first] == codes[second], 1, -1) * (np.minimum(codes[first], codes[second]) >= 0)


def _compute_link_log_odds(
    songs: SongSequence,
    positions: Positions,
    first: IntArray,
    second: IntArray,
    parameters: BoutLinkParameters,
) -> FloatArray:
    distances, areas_m2 = positions.compare_pairs(first, second, parameters.movement_sigma_m)
    # Student's t with 4 degrees of freedom. The background is never narrower than three error areas.
    log_odds = np.log(3 + parameters.background_area_m2 / (2 * np.pi * areas_m2)) - 3 * np.log1p(
        distances / 4
    )
    log_odds -= (songs.start_s[second] - songs.start_s[first]) / parameters.pause_scale_s
    theme_terms = np.array([0, parameters.same_theme_log_odds, parameters.other_theme_log_odds])
    log_odds += theme_terms[_compare_codes(songs.theme, first, second)]
    log_odds += parameters.other_species_log_odds * (_compare_codes(songs.species, first, second) < 0)
    is_overlap, _ = _classify_overlaps(songs, first, second, parameters)
    return np.where(is_overlap, -np.inf, log_odds)


def _compute_shares(table: CountTable) -> CountTable:
    """Normalize the rows, without counts up to a third of their largest, which are probably misnamed."""
    max_counts = np.zeros(table.shape[0])
    np.maximum.at(max_counts, table.rows, table.counts)
    is_kept = 3 * table.counts > max_counts[table.rows]
    rows = table.rows[is_kept]
    shares = table.counts[is_kept] / np.bincount(rows, table.counts[is_kept])[rows]
    return CountTable(rows=rows, columns=table.columns[is_kept], counts=shares, shape=table.shape)
