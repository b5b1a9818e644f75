"""The tracker's state: birds with their latest bouts, and the model's predictive terms for one bout."""

import math
from collections import Counter
from dataclasses import dataclass, field

from station.census.assignment import ASSIGNMENT_PARAMETERS
from station.census.bout_linking import BOUT_LINK_PARAMETERS
from station.census.model import MODEL_PARAMETERS
from station.census.observation import Observation
from station.census.positions import compute_density
from station.census.site_songs import RADIUS_90_PER_SIGMA


@dataclass(eq=False, slots=True, kw_only=True)
class TrackedBout:
    """Consecutive songs from one perch. Positions are complex: x + iy."""

    bird: "TrackedBird"
    songs: list[Observation]  # the first few
    last_song: Observation
    position_m: complex = 0j
    variance_m2: float = 0.0
    total_weight: float = 0.0
    song_count: int = 0
    themes: Counter[str] = field(default_factory=Counter)
    species: Counter[str] = field(default_factory=Counter)
    log_odds: float = math.inf  # of its bird against a new one; infinite if it is the bird's first bout

    def add_song(self, song: Observation, max_song_count: int) -> None:
        """Count a located song, and update the inverse-variance weighted position."""
        variance_m2 = get_variance_m2(song)
        weight = 1 / (variance_m2 + BOUT_LINK_PARAMETERS.movement_sigma_m**2)
        self.total_weight += weight
        self.position_m += (get_position_m(song) - self.position_m) * weight / self.total_weight
        self.variance_m2 += (variance_m2 - self.variance_m2) * weight / self.total_weight
        self.song_count += 1
        self.last_song = song
        if len(self.songs) < max_song_count:
            self.songs.append(song)
        if song.theme:
            self.themes[song.theme] += 1
        if song.species:
            self.species[song.species] += 1

    def compute_link_log_odds(self, song: Observation) -> float:
        """Return the log odds that `song` continues this bout: the scalar form of `link_songs`."""
        parameters = BOUT_LINK_PARAMETERS
        last_song = self.last_song
        variance_m2 = self.variance_m2 + get_variance_m2(song) + parameters.movement_sigma_m**2
        distance = abs(get_position_m(song) - self.position_m) ** 2 / variance_m2
        log_odds = math.log(3 + parameters.background_area_m2 / (2 * math.pi * variance_m2))
        log_odds -= (
            3 * math.log1p(distance / 4) + abs(song.start_s - last_song.start_s) / parameters.pause_scale_s
        )
        if song.theme and self.themes:
            is_same = song.theme in self.themes
            log_odds += parameters.same_theme_log_odds if is_same else parameters.other_theme_log_odds
        if song.species and self.species and song.species not in self.species:
            log_odds += parameters.other_species_log_odds
        return -math.inf if is_overlapping(last_song, song) else log_odds


@dataclass(eq=False, slots=True, kw_only=True)
class TrackedBird:
    """A cluster of bouts at one site. It has no name until it has enough songs."""

    site: str
    name: str | None = None
    bouts: list[TrackedBout] = field(default_factory=list)  # the oldest first

    @property
    def song_count(self) -> int:
        """The number of songs in the bouts that are kept."""
        return sum(bout.song_count for bout in self.bouts)


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """What a bird's other bouts predict of a new bout. It is computed once, at the bout's first song."""

    position_log_odds: float  # against a new bird, including the prior
    themes: dict[str, float]  # counted in bouts
    species: dict[str, float]

    @classmethod
    def from_bouts(
        cls, bouts: list[TrackedBout], song: Observation, excursion_weight: float, excursion_sigma_m: float
    ) -> "Candidate":
        """Summarize at least one bout of a bird, for a bout that starts with `song`."""
        model = MODEL_PARAMETERS
        position_m = get_position_m(song)
        variance_m2 = get_variance_m2(song) + BOUT_LINK_PARAMETERS.perch_sigma_m**2
        perch_density = 0.0
        centre_m = 0j
        themes: dict[str, float] = {}
        species: dict[str, float] = {}
        for bout in bouts:
            perch_density += compute_density(
                abs(bout.position_m - position_m) ** 2, variance_m2 + bout.variance_m2
            )
            centre_m += bout.position_m / len(bouts)
            for shares, counts in ((themes, bout.themes), (species, bout.species)):
                for name, count in counts.items():
                    shares[name] = shares.get(name, 0) + count / bout.song_count
        offset_m2 = abs(centre_m - position_m) ** 2
        territory_m2 = model.territory_sigma_m**2 + variance_m2
        territory_density = compute_density(offset_m2, 2 * territory_m2)
        territory_density += excursion_weight * compute_density(offset_m2, excursion_sigma_m**2)
        density = (perch_density + model.perch_concentration * territory_density) / (
            len(bouts) + model.perch_concentration
        )
        log_odds = model.prior_log_odds + math.log(len(bouts) * 2 * math.pi * territory_m2 * density)
        return cls(position_log_odds=log_odds, themes=themes, species=species)

    def compute_log_odds(self, bout: TrackedBout, theme_frequency: float) -> float:
        """Return the log odds against a new bird, at which a theme of this bird has `theme_frequency`."""
        model = MODEL_PARAMETERS
        return (
            self.position_log_odds
            + _compute_log_ratio(self.themes, bout.themes, theme_frequency, model.theme_concentration)
            + _compute_log_ratio(self.species, bout.species, 0.5, model.species_concentration)
        )


def get_position_m(song: Observation) -> complex:
    """Return a located song's position."""
    assert song.x is not None
    return complex(song.x, song.y)


def get_variance_m2(song: Observation) -> float:
    """Return the variance of a song's position along one axis."""
    return (song.error_m / RADIUS_90_PER_SIGMA) ** 2


def is_overlapping(first: Observation, second: Observation) -> bool:
    """Return whether two songs of one timeline are simultaneous, and neither can be the other's echo."""
    parameters = BOUT_LINK_PARAMETERS
    is_echo = (
        abs(first.start_s - second.start_s) < parameters.duplicate_onset_s and first.theme == second.theme
    )
    overlap_s = min(first.end_s, second.end_s) - max(first.start_s, second.start_s)
    return overlap_s > parameters.min_overlap_s and not is_echo


def _compute_log_ratio(
    known: dict[str, float], counts: Counter[str], frequency: float, concentration: float
) -> float:
    """Return the log ratio of a bout's names' probability under a bird to that under a new bird."""
    if not counts:
        return 0.0
    total = sum(known.values()) + concentration
    # Misnamed songs rarely come in runs.
    floor = ASSIGNMENT_PARAMETERS.misnamed_probability ** min(counts.total(), 2)
    log_ratios = (
        count * math.log((known.get(name, 0) / frequency + concentration) / total + floor)
        for name, count in counts.items()
    )
    return sum(log_ratios) / counts.total()
