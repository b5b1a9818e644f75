"""Describe the birds of a season: their repertoires, territories and counts.

The field names of the records and the keys of `Individual.evidence` are printed by `station census`.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from station.census.territory import Territory, estimate_territory
from station.core.arrays import BoolArray, IntArray
from station.identification.species_confidence import compute_species_confidence
from station.results.bird_groups import BirdRows, IndividualCount
from station.results.categorical import find_majorities, pair_columns
from station.results.labels import Site
from station.results.season import SeasonResults

PROBABILITY_DIGITS = 3
MAX_SPECIES_SONG_COUNT = 1000  # more songs of one bird add no confidence


@dataclass(frozen=True, kw_only=True)
class Individual:
    """One bird of the census."""

    individual: str
    station: str
    site: str | None
    species: str | None
    species_confidence: float | None  # from all of its songs
    themes: list[str]  # the most frequent first
    songs: list[str]  # event ids, in chronological order
    probabilities: list[float | None]  # that each of those songs is this bird's
    territory: Territory | None  # None if a user has named songs of which none has a position
    evidence: dict[str, object]
    count: IndividualCount


@dataclass(frozen=True, kw_only=True)
class SpeciesRecord:
    """A species that was heard at a site."""

    site: Site
    species: str | None
    song_count: int
    located_count: int
    count: IndividualCount | None  # None if it is only known to be present


def describe_individuals(season: SeasonResults, is_selected: BoolArray | None = None) -> list[Individual]:
    """Return the birds, with only their selected songs. The counts remain those of all songs."""
    songs = season.songs
    separated_names = list_separated_names(season)
    individuals = []
    for bird in season.bird_groups:
        rows = bird.rows if is_selected is None else bird.select_rows(is_selected)
        if not len(rows):
            continue
        rows = rows[np.lexsort((songs.time_s[rows], songs.timeline.codes[rows]))]
        songs_by_theme = season.labels.theme[rows].count_values()
        evidence: dict[str, object] = {
            "located": int(songs.is_located[rows].sum()),
            "songs_by_theme": songs_by_theme,
            "heard_apart_from": separated_names.get(bird.individual, []),
            "corrected": bool(season.birds.is_corrected[rows].any()),
        }
        individual = Individual(
            individual=bird.individual,
            station=bird.site.station,
            site=bird.site.name,
            species=bird.species,
            species_confidence=estimate_species_confidence(season, bird),
            themes=list(songs_by_theme),
            songs=songs.get_ids(rows),
            probabilities=list_probabilities(season, rows),
            territory=estimate_bird_territory(season, rows),
            evidence=evidence,
            count=season.bird_counts[bird.site, bird.species],
        )
        individuals.append(individual)
    return individuals


def list_probabilities(season: SeasonResults, rows: IntArray) -> list[float | None]:
    """Return the rounded probability of each row's bird. Equal ones share an object, to save memory."""
    scale = 10**PROBABILITY_DIGITS
    values = [*(step / scale for step in range(scale + 1)), None]
    steps = np.nan_to_num(np.rint(season.birds.probability[rows].clip(0, 1) * scale), nan=-1)
    return [values[step] for step in steps.astype(int).tolist()]


def estimate_species_confidence(season: SeasonResults, bird: BirdRows) -> float | None:
    """Return the confidence in a bird's species, which is 1 if a user has given it."""
    if not bird.species:
        return None
    labels = season.labels
    if (
        labels.species[bird.rows].match_values({bird.species}) & labels.is_species_corrected[bird.rows]
    ).any():
        return 1.0
    rows = bird.rows[np.isfinite(season.songs.species_score[bird.rows])]
    rows = rows[:: len(rows) // MAX_SPECIES_SONG_COUNT + 1]
    songs = zip(season.songs.species[rows].to_list(), season.songs.species_score[rows].tolist(), strict=True)
    return round(compute_species_confidence(bird.species, songs), PROBABILITY_DIGITS) if len(rows) else None


def estimate_bird_territory(season: SeasonResults, rows: IntArray) -> Territory | None:
    """Return the territory of the songs of `rows`, if any has a position."""
    songs = season.songs
    if not songs.is_located[rows].any():
        return None
    return estimate_territory(songs.x_m[rows], songs.y_m[rows], songs.at_edge[rows])


def list_species(season: SeasonResults, is_selected: BoolArray) -> list[SpeciesRecord]:
    """Return each site's species."""
    populations = pair_columns(season.labels.site, season.population_species)[is_selected]
    is_located = season.songs.is_located[is_selected]
    return [
        SpeciesRecord(
            site=site,
            species=name,
            song_count=len(rows),
            located_count=int(is_located[rows].sum()),
            count=season.bird_counts.get((site, name)),
        )
        for (site, name), rows in populations.group_rows().items()
        if site
    ]


def list_separated_names(season: SeasonResults) -> dict[str, list[str]]:
    """Return for each bird the others that sang at once or in turns with it."""
    summary = season.assignment.summary
    names = find_majorities(season.assignment.individual, season.birds.individual)
    separated_names: defaultdict[str, set[str]] = defaultdict(set)
    for first, second in summary.separated_pairs if summary else ():
        if first in names and second in names:
            separated_names[names[first]].add(names[second])
            separated_names[names[second]].add(names[first])
    return {name: sorted(others - {name}) for name, others in separated_names.items()}
