"""The census's assignment of songs to birds, before the user's corrections, and its stable identifiers."""

import hashlib
import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from station.census.bird_names import NUMBERED_PREFIX
from station.core.arrays import FloatArray, IntArray
from station.results.categorical import MISSING, Categorical, find_majorities
from station.results.labels import Site
from station.results.song_table import BirdId, SongTable

BIRD_ID_PATTERN = re.compile(r"(.+/)?bird-([0-9]+|c[0-9a-f]{5,})")
DERIVED_DIGIT_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class PopulationSummary:
    """The birds of one species at one site, and the 90% interval of their number."""

    site: Site
    species: str | None
    birds: list[BirdId]
    least: int
    most: int


@dataclass(frozen=True, kw_only=True)
class CensusSummary:
    """What a census found, apart from each song's bird."""

    input_digest: str  # of everything that it depends on
    populations: list[PopulationSummary]
    separated_pairs: list[tuple[BirdId, BirdId]]  # heard at once or in turns
    aliases: list[
        tuple[BirdId, BirdId]
    ]  # a label that a station published, and the bird of most of its songs
    last_number: int  # the highest N of any "bird-N" so far

    def map_species(self) -> dict[BirdId | None, str | None]:
        """Return the species of each bird."""
        return {bird: population.species for population in self.populations for bird in population.birds}


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """Columns with the rows of a `SongTable`."""

    individual: Categorical[BirdId]
    probability: FloatArray  # NaN for a song without a bird, or with the station's provisional one
    summary: CensusSummary | None  # None until there is a census


def extend_assignment(songs: SongTable, counted_keys: IntArray, saved: Assignment | None) -> Assignment:
    """Return `saved`, which has the rows of `counted_keys`, with the station's labels for all other songs."""
    aliases = dict(saved.summary.aliases) if saved and saved.summary else {}
    provisional = songs.individual.map_values(lambda bird: aliases.get(bird, bird))
    probability = np.full(len(songs), np.nan, np.float32)
    if not saved:
        return Assignment(individual=provisional, probability=probability, summary=None)
    rows = songs.find_rows(counted_keys)
    is_present = rows != MISSING
    joined = saved.individual.append_rows(provisional)
    codes = joined.codes[len(counted_keys) :]
    codes[rows[is_present]] = saved.individual.codes[is_present]
    probability[rows[is_present]] = saved.probability[is_present]
    individual = Categorical(codes=codes, values=joined.values)
    return Assignment(individual=individual, probability=probability, summary=saved.summary)


def identify_clusters(
    songs: SongTable, clusters: Categorical[int], previous: Assignment, reserved_names: Collection[str]
) -> list[BirdId]:
    """Return each cluster's identifier: that of the previous census, else the station's, else a new one.

    An identifier passes only to the cluster that holds most of its songs, so it never means another bird.

    Args:
        reserved_names: Names that users gave. Only the previous census can pass them on.
    """
    identifiers: dict[int, BirdId] = {}
    counted = set(filter(None, previous.summary.map_species() if previous.summary else ()))
    candidates = [
        pair for pair in find_majorities(previous.individual, clusters).items() if pair[0] in counted
    ]
    published = find_majorities(songs.individual, clusters).items()
    candidates += [(bird, cluster) for bird, cluster in published if bird.label not in reserved_names]
    inherited: set[BirdId] = set()
    for bird, cluster in candidates:
        if cluster not in identifiers and bird not in inherited:
            identifiers[cluster] = bird
            inherited.add(bird)

    used_labels = {*reserved_names, *(bird.label for bird in (*counted, *songs.individual.values))}
    # A station that is still numbering birds would issue the next numbers itself.
    numbering_stations = {bird.station for bird in songs.individual.values}
    last_number = previous.summary.last_number if previous.summary else 0
    numbered_labels = _generate_numbered_labels(last_number, used_labels)
    for cluster, rows in clusters.group_rows().items():
        if cluster not in identifiers:
            station_id = songs.site.values[songs.site.codes[rows[0]]].station
            is_numbering = station_id in numbering_stations
            label = _derive_label(songs.id[rows[0]], used_labels) if is_numbering else next(numbered_labels)
            used_labels.add(label)
            identifiers[cluster] = BirdId(station_id, label)
    return [identifiers[cluster] for cluster in clusters.values]


def _generate_numbered_labels(last_number: int, used_labels: Collection[str]) -> Iterator[str]:
    labels = (f"{NUMBERED_PREFIX}{number}" for number in itertools.count(last_number + 1))
    return (label for label in labels if label not in used_labels)


def _derive_label(song_id: bytes, used_labels: Collection[str]) -> str:
    """A hash of the bird's first song is the same in every copy of a store. Its letter sets it apart."""
    digest = hashlib.sha256(song_id).hexdigest()
    labels = (f"{NUMBERED_PREFIX}c{digest[:length]}" for length in range(DERIVED_DIGIT_COUNT, len(digest)))
    return next(label for label in labels if label not in used_labels)
