"""Online assignment of songs to individuals.

Each bout goes to the bird that predicts it best under the census model, and may change birds while it lasts.
At intervals the census itself revises the bouts that are kept, which undoes wrong merges and splits.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from station.census.bird_names import NUMBERED_PREFIX
from station.census.bout_linking import BOUT_LINK_PARAMETERS
from station.census.bout_sample import BOUT_SAMPLE_PARAMETERS
from station.census.estimate import estimate_site_census
from station.census.observation import Observation, tabulate_observations
from station.census.tracked_birds import Candidate, TrackedBird, TrackedBout, is_overlapping


@dataclass(frozen=True, kw_only=True)
class TrackerParameters:
    """The limits bound the time and memory per song. Tuned on rendered scenes and simulated seasons."""

    max_individual_count: int = 64
    max_bout_count: int = 600
    max_active_bout_count: int = 32
    songs_per_bout: int = 12  # that are kept for revisions
    restored_song_count: int = 2000  # the latest stored songs, from which a restart continues
    first_revision_song_count: int = 100  # the interval between revisions doubles from this ...
    max_revision_song_count: int = 500  # ... to this
    min_song_count: int = 4  # that a bird needs for a name ...
    short_recording_divisor: float = 5.0  # ... or sqrt(songs of the largest bird) / this, if that is fewer
    theme_frequency: float = 0.05  # the probability that a new bird sings a given known theme
    excursion_weight: float = 4.0  # of perches far outside the territory, relative to those within it
    excursion_sigma_m: float = 70.0
    alternation_log_factor: float = -4.0  # each time that a bout alternates with another of the same bird
    overlap_log_factor: float = -4.0
    max_alternation_s: float = 40.0


TRACKER_PARAMETERS = TrackerParameters()


@dataclass(eq=False, kw_only=True)
class _ActiveBout:
    bout: TrackedBout
    candidates: dict[TrackedBird, Candidate] = field(default_factory=dict)
    penalties: dict[TrackedBout, float] = field(default_factory=dict)  # for sharing a bird with each


class IndividualTracker:
    """Assigns provisional individuals as songs arrive. The arguments are those of `restore_history`."""

    def __init__(
        self,
        history: Iterable[tuple[Observation, str]] = (),
        last_individual_number: int = 0,
        *,
        parameters: TrackerParameters = TRACKER_PARAMETERS,
    ) -> None:
        self._parameters = parameters
        self.restore_history(history, last_individual_number)

    def restore_history(
        self, history: Iterable[tuple[Observation, str]], last_individual_number: int
    ) -> None:
        """Replace the state with (song, individual) pairs, oldest first, and the last N of "bird-N"."""
        self.last_individual_number = last_individual_number
        self._birds: list[TrackedBird] = []  # the most recently heard last
        self._active_bouts: list[_ActiveBout] = []  # likewise
        self._revision_interval = self._parameters.first_revision_song_count
        self._unrevised_song_count = 0
        birds: dict[tuple[str, str], TrackedBird] = {}
        for song, name in history:
            if song.x is not None:
                bird = birds.setdefault((song.site, name), TrackedBird(site=song.site, name=name))
                self._record_song(song, bird)

    def assign_individual(self, song: Observation, *, allow_new: bool = True) -> str | None:
        """Return the song's individual.

        It is None if the song is unlocated, or if its bird has no name yet and either has too few songs
        beside the established birds or `allow_new` is false.
        """
        if song.x is None:
            return None
        active = self._record_song(song, None)
        self._choose_bird(active)
        self._unrevised_song_count += 1
        if self._unrevised_song_count >= self._revision_interval:
            self._revise_birds(song.site)
        bird = active.bout.bird
        if allow_new and bird.name is None and self._has_enough_songs(bird):
            self.last_individual_number += 1
            bird.name = f"{NUMBERED_PREFIX}{self.last_individual_number}"
        return bird.name

    def _record_song(self, song: Observation, bird: TrackedBird | None) -> _ActiveBout:
        """Add the song to a bout, of `bird` if that is given. A new bout is otherwise a new bird's."""
        parameters = self._parameters
        self._active_bouts = [
            active
            for active in self._active_bouts[-parameters.max_active_bout_count :]
            if _can_continue(active.bout, song)
        ]
        linkable = [active for active in self._active_bouts if bird in (None, active.bout.bird)]
        log_odds = [active.bout.compute_link_log_odds(song) for active in linkable]
        if max(log_odds, default=0) > 0:
            current = linkable[log_odds.index(max(log_odds))]
        else:
            bout = TrackedBout(bird=bird or TrackedBird(site=song.site), songs=[], last_song=song)
            bout.bird.bouts.append(bout)
            current = _ActiveBout(bout=bout)
        current.bout.add_song(song, parameters.songs_per_bout)
        self._count_alternations(current, song)
        self._active_bouts = [*(active for active in self._active_bouts if active is not current), current]
        self._mark_heard(current.bout.bird)
        if current.bout.song_count == 1:
            self._enforce_limits()
        return current

    def _count_alternations(self, current: _ActiveBout, song: Observation) -> None:
        """Penalize a common bird for `current` and each bout that has had a song since its previous one."""
        parameters = self._parameters
        for active in reversed(self._active_bouts):
            other = active.bout
            if active is current or song.start_s - other.last_song.end_s > parameters.max_alternation_s:
                break
            variance_m2 = other.variance_m2 + current.bout.variance_m2
            limits = BOUT_SAMPLE_PARAMETERS
            min_distance_m2 = limits.min_distance_m**2 + limits.min_mahalanobis_distance * variance_m2
            is_apart = abs(other.position_m - current.bout.position_m) ** 2 > min_distance_m2
            penalty = parameters.alternation_log_factor * is_apart
            penalty += parameters.overlap_log_factor * is_overlapping(other.last_song, song)
            current.penalties[other] = current.penalties.get(other, 0) + penalty
            active.penalties[current.bout] = current.penalties[other]

    def _choose_bird(self, active: _ActiveBout) -> None:
        """Move a bout to its most probable bird, which may be a new one."""
        parameters = self._parameters
        bout = active.bout
        song = bout.last_song
        # Of two concurrent bouts, the one that fits their bird better keeps it.
        best_bird = None
        best_score = 0.0
        best_log_odds = math.inf
        for bird in self._birds:
            if bird.site != song.site or bird.bouts == [bout]:
                continue
            if bird not in active.candidates:
                others = [other for other in bird.bouts if other is not bout]
                active.candidates[bird] = Candidate.from_bouts(
                    others, song, parameters.excursion_weight, parameters.excursion_sigma_m
                )
            log_odds = active.candidates[bird].compute_log_odds(bout, parameters.theme_frequency)
            penalties = active.penalties.items()
            score = log_odds + sum(
                value for other, value in penalties if other.bird is bird and other.log_odds >= log_odds
            )
            if bird is bout.bird and bird.bouts[0] is bout:
                score = math.inf  # later bouts have joined this one, so it is they that may leave
            if score > best_score:
                best_bird = bird
                best_score = score
                best_log_odds = math.inf if score == math.inf else log_odds
        bout.log_odds = best_log_odds
        if best_bird is not bout.bird and (best_bird or bout.bird.bouts != [bout]):
            self._move_bout(bout, best_bird or TrackedBird(site=song.site))

    def _move_bout(self, bout: TrackedBout, bird: TrackedBird) -> None:
        source = bout.bird
        source.bouts.remove(bout)
        if not source.bouts:
            self._birds.remove(source)
            bird.name = bird.name or source.name
        bout.bird = bird
        bird.bouts.append(bout)
        self._mark_heard(bird)

    def _mark_heard(self, bird: TrackedBird) -> None:
        self._birds = [*(other for other in self._birds if other is not bird), bird]

    def _has_enough_songs(self, bird: TrackedBird) -> bool:
        largest_count = max(other.song_count for other in self._birds if other.site == bird.site)
        return bird.song_count >= min(
            self._parameters.min_song_count, largest_count**0.5 / self._parameters.short_recording_divisor
        )

    def _enforce_limits(self) -> None:
        """Evict the smallest of the less recently heard birds, and the largest bird's oldest bout."""
        forgotten: list[TrackedBout] = []
        if len(self._birds) > self._parameters.max_individual_count:
            bird = min(self._birds[: len(self._birds) // 2], key=lambda bird: bird.song_count)
            self._birds.remove(bird)
            forgotten += bird.bouts
            bird.bouts = []
        if sum(len(bird.bouts) for bird in self._birds) > self._parameters.max_bout_count:
            forgotten.append(max(self._birds, key=lambda bird: len(bird.bouts)).bouts.pop(0))
        self._active_bouts = [active for active in self._active_bouts if active.bout not in forgotten]

    def _revise_birds(self, site: str) -> None:
        """Regroup a site's bouts as the census does. Each name follows the majority of its songs."""
        self._unrevised_song_count = 0
        self._revision_interval = min(2 * self._revision_interval, self._parameters.max_revision_song_count)
        bouts = [bout for bird in self._birds if bird.site == site for bout in bird.bouts]
        bouts.sort(key=lambda bout: (bout.last_song.timeline, bout.last_song.start_s))
        songs = tabulate_observations([song for bout in bouts for song in bout.songs])
        individuals = iter(estimate_site_census(songs, np.arange(songs.theme.max() + 1)).individual.tolist())
        groups: defaultdict[object, list[TrackedBout]] = defaultdict(list)
        votes: Counter[tuple[int, TrackedBird]] = Counter()
        for bout in bouts:
            ((individual, _),) = Counter(next(individuals) for _ in bout.songs).most_common(1)
            groups[individual if individual >= 0 else bout.bird].append(bout)
            if individual >= 0 and bout.bird.name:
                votes[individual, bout.bird] += bout.song_count
        named_birds: dict[object, TrackedBird] = {}
        for (individual, bird), _ in votes.most_common():
            if individual not in named_birds and bird not in named_birds.values():
                named_birds[individual] = bird
        for bout in bouts:
            bout.bird.bouts = []
        new_birds = []
        for key, group in groups.items():
            if isinstance(key, TrackedBird):  # songs of no bird in the census stay where they were
                bird = key
            elif key in named_birds:
                bird = named_birds[key]
            else:
                bird = TrackedBird(site=site)
                new_birds.append(bird)
            for bout in group:
                bout.bird = bird
        for bout in bouts:
            bout.bird.bouts.append(bout)
        self._birds = [bird for bird in self._birds + new_birds if bird.bouts]
        for active in self._active_bouts:
            active.candidates.clear()


def _can_continue(bout: TrackedBout, song: Observation) -> bool:
    last_song = bout.last_song
    return (
        (last_song.site, last_song.timeline) == (song.site, song.timeline)
        and abs(song.start_s - last_song.start_s) < BOUT_LINK_PARAMETERS.max_pause_s
        and song.start_s - bout.songs[0].start_s < BOUT_LINK_PARAMETERS.max_duration_s
    )
