"""Put the songs of a site into a canonical order, on one time axis."""

from dataclasses import dataclass

import numpy as np

from station.census.count_table import CountTable
from station.census.site_songs import SiteSongs
from station.core.arrays import BoolArray, FloatArray, IntArray
from station.core.constants import SECONDS_PER_DAY

DAY_START_LEAD_S = 3 * 3600  # a timeline's days begin this long before its first song


@dataclass(frozen=True, kw_only=True)
class SongSequence:
    """Songs in chronological order. Timelines follow each other, with a day or more between them."""

    rows: IntArray  # of the input
    start_s: FloatArray
    duration_s: FloatArray
    is_dated: BoolArray  # on the timeline with the most songs, the only one whose days have a known order
    theme: IntArray  # groups of near-duplicates, numbered by first occurrence; -1 for none
    species: IntArray  # the majority of the song's theme, or else its own; -1 if unknown
    theme_count: int
    species_count: int

    def select_rows(self, indices: IntArray) -> "SongSequence":
        """Return the songs at the ascending `indices`."""
        return SongSequence(
            rows=self.rows[indices],
            start_s=self.start_s[indices],
            duration_s=self.duration_s[indices],
            is_dated=self.is_dated[indices],
            theme=self.theme[indices],
            species=self.species[indices],
            theme_count=self.theme_count,
            species_count=self.species_count,
        )


def arrange_songs(songs: SiteSongs, theme_groups: IntArray) -> SongSequence:
    """Return at least one song as a sequence that does not depend on the order of the input."""
    rows = _sort_songs(songs)
    timelines = songs.timeline[rows]
    firsts = np.flatnonzero(np.r_[True, timelines[1:] != timelines[:-1]])
    song_counts = np.diff(firsts, append=len(rows))
    start_s = songs.start_s[rows].astype(np.float64)
    duration_s = (songs.end_s[rows] - start_s).astype(np.float32)
    day_counts = (start_s[firsts + song_counts - 1] - start_s[firsts]) // SECONDS_PER_DAY + 3
    start_s -= np.repeat(start_s[firsts], song_counts)
    start_s += np.repeat(
        (np.cumsum(day_counts) - day_counts) * SECONDS_PER_DAY + DAY_START_LEAD_S, song_counts
    )

    theme = np.append(theme_groups, -1).astype(np.int32)[songs.theme[rows]]
    is_named = theme >= 0
    _, first_indices, indices = np.unique(theme[is_named], return_index=True, return_inverse=True)
    theme[is_named] = np.argsort(np.argsort(first_indices))[indices]
    species = songs.species[rows].astype(np.int32)
    species_count = int(species.max()) + 1
    votes = CountTable.from_entries(theme, species, None, (len(first_indices), species_count))
    species[is_named] = votes.find_top_columns()[theme[is_named], 0]
    return SongSequence(
        rows=rows.astype(np.int32),
        start_s=start_s,
        duration_s=duration_s,
        is_dated=timelines == timelines[firsts[song_counts.argmax()]],
        theme=theme,
        species=species,
        theme_count=len(first_indices),
        species_count=species_count,
    )


def _sort_songs(songs: SiteSongs) -> IntArray:
    """Sort by timeline and start, and only the songs that tie by their other columns."""
    rows = np.lexsort((songs.start_s, songs.timeline))
    is_repeat = np.diff(songs.start_s[rows]) == 0
    is_tied = np.r_[is_repeat, False] | np.r_[False, is_repeat]
    tied = rows[is_tied]
    keys = (
        songs.species,
        songs.theme,
        songs.error_m,
        songs.y_m,
        songs.x_m,
        songs.end_s,
        songs.start_s,
        songs.timeline,
    )
    rows[is_tied] = tied[np.lexsort([key[tied] for key in keys])]
    return rows
