"""A season's songs grouped by site and bird, and the number of birds of each site and species."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from station.core.arrays import BoolArray, IntArray
from station.results.assignment import Assignment, CensusSummary
from station.results.categorical import pair_columns
from station.results.individual_labels import IndividualLabels
from station.results.labels import Site, SongLabels


@dataclass(frozen=True, kw_only=True)
class IndividualCount:
    """The number of individuals of one species at one site, with its 90% interval."""

    birds: int
    least: int
    most: int


@dataclass(frozen=True, kw_only=True)
class BirdRows:
    """The songs of one bird at one site."""

    individual: str
    site: Site
    species: str | None
    rows: IntArray

    def select_rows(self, is_selected: BoolArray) -> IntArray:
        """Return those of `rows` that a mask of the whole season selects."""
        return self.rows[is_selected[self.rows]]


def group_birds(labels: SongLabels, individuals: IndividualLabels, assignment: Assignment) -> list[BirdRows]:
    """Return the birds by site, in the order of their first songs."""
    species_by_bird = assignment.summary.map_species() if assignment.summary else {}
    counted_species = assignment.individual.map_values(species_by_bird.get)
    birds = []
    for (site, individual), rows in pair_columns(labels.site, individuals.individual).group_rows().items():
        if not (site and individual):
            continue
        is_corrected = labels.is_species_corrected[rows]
        candidates = [
            labels.species[rows[labels.is_species_of_bird[rows] | is_corrected.all()]],
            counted_species[rows],
            labels.species[rows[~is_corrected]],
        ]
        species = next((name for column in candidates for name in column.count_values()), None)
        birds.append(BirdRows(individual=individual, site=site, species=species, rows=rows))
    return sorted(birds, key=lambda bird: (bird.site.station, bird.site.name or "", bird.rows[0]))


def count_birds(
    birds: Sequence[BirdRows], is_corrected: BoolArray, summary: CensusSummary | None
) -> dict[tuple[Site, str | None], IndividualCount]:
    """Return the census's counts. Corrections shift an interval by the birds that they add or remove."""
    populations = {(entry.site, entry.species): entry for entry in summary.populations} if summary else {}
    confirmed_counts = Counter((bird.site, bird.species) for bird in birds if is_corrected[bird.rows].all())
    counts = {}
    for key, bird_count in Counter((bird.site, bird.species) for bird in birds).items():
        population = populations.get(key)
        shift = bird_count - len(population.birds) if population else 0
        least = population.least + shift if population else bird_count
        most = population.most + shift if population else bird_count
        counts[key] = IndividualCount(birds=bird_count, least=max(least, confirmed_counts[key], 0), most=most)
    return counts
