"""Assign unlocated songs to individuals by their themes."""

from dataclasses import dataclass

import numpy as np

from station.census.count_table import CountTable
from station.census.sequence import SongSequence
from station.core.arrays import FloatArray, IntArray


@dataclass(frozen=True, kw_only=True)
class UnlocatedParameters:
    """The probability that an unlocated song comes from a bird that sings its theme."""

    min_probability: float = 0.8
    misnamed_probability: float = 0.03
    max_bout_pause_s: float = 40.0  # a located song of the theme within this time suggests its singer ...
    same_bout_likelihood_ratio: float = 20.0  # ... by this factor
    max_rate_ratio: float = 4.0  # a bird's songs are unlocated at most this many times as often as the median


UNLOCATED_PARAMETERS = UnlocatedParameters()


def assign_unlocated_songs(
    songs: SongSequence, rows: IntArray, individual: IntArray, parameters: UnlocatedParameters
) -> tuple[IntArray, FloatArray]:
    """Return the individuals (or -1) and probabilities of the unlocated songs at `rows`, which have themes.

    Args:
        individual: Of every song of the sequence; -1 for the unlocated and unassigned ones.
    """
    users = CountTable.from_entries(
        songs.theme, individual, None, (songs.theme_count, int(individual.max()) + 1)
    )
    known = np.flatnonzero((individual >= 0) & (songs.theme >= 0))
    if not (len(known) and len(rows)):
        return np.full(len(rows), -1), np.zeros(len(rows))
    theme = songs.theme[rows]
    # The candidates are the theme's main user, and the singers of its previous and next located song.
    known_keys = np.sort(songs.theme[known].astype(np.int64) * len(individual) + known)
    following = np.searchsorted(known_keys, theme.astype(np.int64) * len(individual) + rows)
    neighbours = known_keys[np.clip([following - 1, following], 0, len(known_keys) - 1)] % len(individual)
    is_recent = songs.theme[neighbours] == theme
    is_recent &= np.abs(songs.start_s[neighbours] - songs.start_s[rows]) < parameters.max_bout_pause_s
    candidates = np.vstack([np.maximum(users.find_top_columns()[theme, 0], 0), individual[neighbours]])
    counts = users.get_counts(theme, candidates)
    bonuses = parameters.same_bout_likelihood_ratio * counts[1:] * is_recent
    weights = counts + sum(bonuses[side] * (candidates == candidates[side + 1]) for side in range(2))
    totals = users.row_totals[theme] + bonuses.sum(axis=0) + 1e-9

    # Far more unlocated songs than a theme's users explain come from a bird beyond the array's range.
    unlocated_counts = np.bincount(theme, minlength=songs.theme_count)
    rates = (unlocated_counts + 1) / (users.row_totals + 1)
    typical_rate = np.exp(np.average(np.log(rates), weights=users.row_totals))
    explained_shares = np.minimum(1, max(1, parameters.max_rate_ratio * typical_rate) / rates)
    probabilities = (
        weights.max(axis=0) / totals * explained_shares[theme] * (1 - parameters.misnamed_probability)
    )
    best = np.take_along_axis(candidates, weights.argmax(axis=0)[None], axis=0)[0]
    is_assigned = probabilities >= parameters.min_probability
    return np.where(is_assigned, best, -1), probabilities * is_assigned
