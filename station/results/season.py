"""A dataset's songs with everything that is known about them: the census and the corrections."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any, Self

import numpy as np

from station.core.arrays import BoolArray, IntArray
from station.core.events import Match, SongEvent
from station.core.partial_events import AnySongEvent, PartialMatch
from station.identification.theme_names import ThemeNames, ThemeReference
from station.pipeline.sites import Snapshots, list_deployment_sites
from station.results.assignment import BIRD_ID_PATTERN, Assignment
from station.results.bird_groups import BirdRows, IndividualCount, count_birds, group_birds
from station.results.categorical import Categorical, find_majorities
from station.results.census import run_census
from station.results.corrections import AnchoredCorrection, CorrectedField, Correction
from station.results.individual_labels import ClassificationCache, IndividualLabels, assign_individuals
from station.results.labels import Site, SongLabels, label_songs, resolve_sites
from station.results.results_store import CurrentNames
from station.results.song_table import SongTable, StoredSite
from station.storage.records import Run


@dataclass(frozen=True, kw_only=True)
class SeasonResults:
    """An immutable state of a dataset. Its labels are computed on first use."""

    songs: SongTable
    assignment: Assignment
    snapshots: Snapshots
    theme_names: ThemeNames | None  # None without a library
    listed_names: Mapping[str, str]  # corrections.csv, by song id
    log: Sequence[Correction]  # including those that were undone
    classifications: ClassificationCache = field(default_factory=ClassificationCache, compare=False)

    @cached_property
    def corrections(self) -> list[Correction]:
        """The corrections that are in force, the oldest first."""
        return [correction for correction in self.log if not correction.undone]

    @cached_property
    def deployment_sites(self) -> dict[str, str | None]:
        """Each deployment's site, before any correction."""
        return list_deployment_sites(self.snapshots)

    @cached_property
    def labels(self) -> SongLabels:
        """Each song's site, theme and species, and whether it is a bird's."""
        return label_songs(self.songs, self._anchored_corrections, self.deployment_sites, self.theme_names)

    @cached_property
    def birds(self) -> IndividualLabels:
        """Each song's bird. A song that is newer than the census has the station's provisional one."""
        return assign_individuals(
            self.songs,
            self.labels,
            self.assignment,
            self.listed_names,
            self._anchored_corrections,
            self.classifications,
        )

    @cached_property
    def bird_groups(self) -> list[BirdRows]:
        """The birds by site, in the order of their first songs."""
        return group_birds(self.labels, self.birds, self.assignment)

    @cached_property
    def bird_counts(self) -> dict[tuple[Site, str | None], IndividualCount]:
        """The number of birds of each site and species."""
        return count_birds(self.bird_groups, self.birds.is_corrected, self.assignment.summary)

    @cached_property
    def population_species(self) -> Categorical[str]:
        """The species that each song counts for: that of its bird, or else its own."""
        species = self.labels.species.map_values(str)
        for bird in self.bird_groups:
            if bird.species:
                species.assign_value(bird.rows, bird.species)
        return species

    @cached_property
    def is_corrected(self) -> BoolArray:
        """Which songs a user has corrected or confirmed."""
        labels = self.labels
        return (
            self.birds.is_corrected
            | labels.is_theme_corrected
            | labels.is_species_corrected
            | ~labels.is_bird
        )

    @property
    def is_census_current(self) -> bool:
        """Whether a new census would have the same input as the latest."""
        return bool(self.assignment.summary and self.assignment.summary.input_digest == self._input_digest)

    def run_census(self, theme_aliases: Mapping[str, str]) -> Self:
        """Return the state after a new census. `theme_aliases` gives near-duplicate themes a common name."""
        assignment = run_census(
            self.songs,
            self.labels,
            self.assignment,
            theme_aliases=theme_aliases,
            reserved_names=self._list_reserved_names(),
            input_digest=self._input_digest,
        )
        return replace(self, assignment=assignment)

    def select_rows(self, rows: IntArray) -> Self:
        """Return the state of only some of the songs."""
        assignment = self.assignment
        assignment = replace(
            assignment, individual=assignment.individual[rows], probability=assignment.probability[rows]
        )
        return replace(self, songs=self.songs[rows], assignment=assignment)

    def find_run_sites(self, runs: Sequence[Run]) -> list[Site]:
        """Return the site of each run."""
        sites = [StoredSite(run.station, None, run.deployment, has_array=True) for run in runs]
        stored = Categorical(codes=np.arange(len(runs)), values=sites).map_values(lambda site: site)
        time_s = np.array([run.time.timestamp() if run.clock.trusted else np.nan for run in runs])
        resolved = resolve_sites(stored, time_s, self.corrections, self.deployment_sites)
        return [resolved.values[code] for code in resolved.codes.tolist()]

    def _list_reserved_names(self) -> set[str]:
        """Return the names that users have ever given to birds, apart from the stations' own."""
        logged = {entry.value.name for entry in self.log if entry.field is CorrectedField.INDIVIDUAL}
        return {name for name in logged if not BIRD_ID_PATTERN.fullmatch(name)} | {
            *self.listed_names.values()
        }

    def list_current_names(self) -> CurrentNames:
        """Return what the birds and themes that the stations have published are called now."""
        individuals = find_majorities(self.songs.individual, self.birds.individual)
        theme_ids = self.songs.theme.map_values(lambda theme: theme.id)
        has_aliases = any(entry.scope.themes for entry in self.corrections)
        themes = find_majorities(theme_ids, self.labels.identified_theme) if has_aliases else {}
        names = self.theme_names or ThemeNames({})
        return CurrentNames(
            individuals=[
                (bird, name.removeprefix(f"{bird.station}/"))
                for bird, name in individuals.items()
                if name.removeprefix(f"{bird.station}/") != bird.label
            ],
            themes={
                theme_id: name
                for theme_id, name in themes.items()
                if name != names.resolve_theme(ThemeReference(name, theme_id)).name
            },
        )

    def correct_event_in_place(self, event: AnySongEvent, row: int) -> None:
        """Give the newly decoded `event` of `row` its current site, theme, species and bird.

        A copy would take longer than the decoding.
        """
        labels = self.labels
        site = labels.site.get_value(row)
        theme = labels.theme.get_value(row)
        set_field = object.__setattr__
        set_field(event, "site", site and site.name)
        set_field(event, "theme", _rename_match(event, event.theme, theme, labels.theme_ids.get(theme or "")))
        set_field(event, "species", _rename_match(event, event.species, labels.species.get_value(row), None))
        set_field(event, "individual", self.birds.individual.get_value(row))
        set_field(event, "is_corrected", self.is_corrected.item(row))

    @cached_property
    def _input_digest(self) -> str:
        labels = self.labels
        songs = self.songs
        digest = hashlib.sha256(f"{version('chingolo')} {self.theme_names is None}".encode())
        for column in (labels.site, labels.theme, labels.species):
            digest.update(repr(column.values).encode() + column.codes.tobytes())
        for array in (songs.key, songs.time_s, songs.x_m, songs.y_m, songs.error_m, labels.is_bird):
            digest.update(array.tobytes())
        return digest.hexdigest()

    @cached_property
    def _anchored_corrections(self) -> list[AnchoredCorrection]:
        return [AnchoredCorrection.from_songs(entry, self.songs) for entry in self.corrections]


def _rename_match(event: AnySongEvent, match: Any, name: str | None, theme_id: str | None) -> Any:
    """`nearest` and `score` remain those of the station's identification."""
    if not name or (match and (match.name, match.id) == (name, theme_id)):
        return match
    if match:
        return replace(match, name=name, id=theme_id, common_name=None)
    if isinstance(event, SongEvent):
        return Match(name=name, nearest=name, score=1.0, id=theme_id)
    return PartialMatch(name=name, score=1.0, id=theme_id)
