"""Apply the user's names of birds to the census's assignment.

A correction changes exactly its songs. Songs that arrive later follow it where they resemble those.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from station.census.classification import ClassifiedColumns, classify_songs
from station.core.arrays import BoolArray, FloatArray, IntArray
from station.results.assignment import Assignment
from station.results.categorical import MISSING, Categorical
from station.results.corrections import AnchoredCorrection, CorrectedField
from station.results.labels import SongLabels
from station.results.song_table import BirdId, SongTable

MIN_LISTED_SONG_COUNT = 2  # of corrections.csv, from which a name may cover a whole bird
MAX_EXAMPLE_COUNT = 2000  # of a bird's labelled songs, by which its later ones are classified

Classification = tuple[IntArray, FloatArray]  # the name code and the probability of each song


@dataclass(frozen=True, kw_only=True)
class IndividualLabels:
    """Columns with the rows of a `SongTable`."""

    individual: Categorical[str]
    probability: FloatArray  # 1 for a corrected song; NaN without a bird, or with a provisional one
    is_corrected: BoolArray


class ClassificationCache:
    """The classifications of the latest replay of the log, by a digest of their input.

    The replay after a correction or after new songs repeats nearly all of them.
    """

    def __init__(self) -> None:
        self.results: dict[bytes, Classification] = {}  # replaced as a whole, so threads may share it


def assign_individuals(
    songs: SongTable,
    labels: SongLabels,
    assignment: Assignment,
    listed_names: Mapping[str, str],
    corrections: Sequence[AnchoredCorrection],
    cache: ClassificationCache,
) -> IndividualLabels:
    """Apply the names of corrections.csv, which are by song id, and then `corrections` in order."""
    labeller = _IndividualLabeller(songs, labels, assignment, cache)
    labeller.apply_listed_names(listed_names)
    for anchored in corrections:
        if anchored.correction.field is CorrectedField.INDIVIDUAL:
            labeller.apply_correction(anchored)
    return labeller.create_labels()


def format_bird_id(bird: BirdId, songs: SongTable) -> str:
    """Return a bird's identifier, with its station where a dataset has several."""
    return f"{bird.station}/{bird.label}" if songs.station_count > 1 else bird.label


class _IndividualLabeller:
    """A cluster is one of the census's birds. Corrections are replayed in step with the songs' arrival."""

    def __init__(
        self, songs: SongTable, labels: SongLabels, assignment: Assignment, cache: ClassificationCache
    ) -> None:
        self._cache = cache
        self._classifications: dict[bytes, Classification] = {}
        self._songs = songs
        self._labels = labels
        self._assignment = assignment
        self._clusters = assignment.individual.map_values(lambda bird: format_bird_id(bird, songs))
        self._clusters.codes[~labels.is_bird] = MISSING
        self._names = Categorical(codes=self._clusters.codes.copy(), values=list(self._clusters.values))
        self._probability = assignment.probability.copy()
        self._is_pinned = np.zeros(len(songs), bool)
        self._rows_by_cluster: dict[int, IntArray] = {}  # a cache
        self._affected_clusters: set[int] = set()  # whose later songs follow corrections
        self._finalized_count = 0  # of the first rows, which only a correction of their own can still change

    def apply_listed_names(self, names_by_song_id: Mapping[str, str]) -> None:
        """A list that covers most of a cluster's songs, up to its last listed one, names the rest too."""
        all_rows = self._songs.find_id_rows(names_by_song_id)
        names = np.array(list(names_by_song_id.values()), object)
        for name in dict.fromkeys(names):
            self._pin_rows(all_rows[(names == name) & (all_rows != MISSING)], name)
        for cluster in self._list_clusters(all_rows[all_rows != MISSING]):
            rows = self._find_cluster_rows(cluster)
            listed_indices = np.flatnonzero(self._is_pinned[rows])
            if len(listed_indices) >= max(MIN_LISTED_SONG_COUNT, listed_indices[-1] / 2 + 1):
                self._classify_rows(rows[listed_indices], rows[~self._is_pinned[rows]])

    def apply_correction(self, anchored: AnchoredCorrection) -> None:
        """Settle the songs that preceded a correction, and name its rows."""
        correction = anchored.correction
        rows = anchored.rows
        self._finalize_rows(int(np.searchsorted(self._songs.number, correction.last_song_number, "right")))
        unnamed_rows = anchored.bird_rows[self._is_unnamed(anchored.bird_rows)]
        self._pin_rows(rows, correction.value.name)
        rows_by_cluster = {cluster: self._find_cluster_rows(cluster) for cluster in self._list_clusters(rows)}
        # A new analysis adds its songs again. Without the earlier ones that stayed, all would seem to follow.
        earlier_count = sum(
            np.searchsorted(other, self._finalized_count) for other in rows_by_cluster.values()
        )
        pinned_count = np.count_nonzero(self._clusters.codes[rows[rows < self._finalized_count]] != MISSING)
        if 2 * (earlier_count - pinned_count) >= correction.remaining_count:
            self._affected_clusters.update(rows_by_cluster)
        # A later census may have added earlier songs to a bird that was named as a whole.
        for cluster in self._list_clusters(unnamed_rows):
            cluster_rows = rows_by_cluster[cluster]
            remaining_rows = cluster_rows[self._is_unnamed(cluster_rows)]
            named_count = np.count_nonzero(self._clusters.codes[unnamed_rows] == cluster)
            is_majority = named_count > np.count_nonzero(remaining_rows < self._finalized_count)
            if is_majority or self._clusters.values[cluster] in correction.scope.birds:
                self._names.assign_value(remaining_rows, correction.value.name)

    def create_labels(self) -> IndividualLabels:
        """Settle the remaining songs, and return the result."""
        self._finalize_rows(len(self._songs))
        self._cache.results = self._classifications
        self._names.codes[~self._labels.is_bird | self._find_other_species()] = MISSING
        self._probability[self._is_pinned] = 1
        self._probability[self._names.codes == MISSING] = np.nan
        return IndividualLabels(
            individual=self._names, probability=self._probability, is_corrected=self._is_pinned
        )

    def _pin_rows(self, rows: IntArray, name: str) -> None:
        self._names.assign_value(rows, name)
        self._is_pinned[rows] = True

    def _is_unnamed(self, rows: IntArray) -> BoolArray:
        is_unnamed: BoolArray = (self._names.codes[rows] == self._clusters.codes[rows]) & ~self._is_pinned[
            rows
        ]
        return is_unnamed

    def _find_cluster_rows(self, cluster: int) -> IntArray:
        if cluster not in self._rows_by_cluster:
            self._rows_by_cluster[cluster] = np.flatnonzero(self._clusters.codes == cluster)
        return self._rows_by_cluster[cluster]

    def _list_clusters(self, rows: IntArray) -> list[int]:
        return np.flatnonzero(np.bincount(self._clusters.codes[rows] + 1)[1:]).tolist()

    def _finalize_rows(self, row_count: int) -> None:
        """Classify the new songs of each affected cluster among the names of its earlier ones."""
        if row_count <= self._finalized_count:
            return
        for rows in map(self._find_cluster_rows, self._affected_clusters):
            start, stop = np.searchsorted(rows, [self._finalized_count, row_count])
            new_rows = rows[start:stop]
            is_pinned = self._is_pinned[new_rows]
            self._classify_rows(np.concatenate([rows[:start], new_rows[is_pinned]]), new_rows[~is_pinned])
        self._finalized_count = row_count

    def _classify_rows(self, example_rows: IntArray, rows: IntArray) -> None:
        if not (len(rows) and len(example_rows)):
            return
        example_rows = example_rows[:: len(example_rows) // MAX_EXAMPLE_COUNT + 1]
        example_codes = self._names.codes[example_rows]
        if (example_codes == example_codes[0]).all():
            self._names.codes[rows] = example_codes[0]
            return
        songs = self._songs
        all_rows = np.concatenate([example_rows, rows])
        columns = ClassifiedColumns(
            *(column[all_rows] for column in (songs.x_m, songs.y_m, songs.error_m, self._labels.theme.codes))
        )
        given_codes = np.concatenate([example_codes, np.full(len(rows), MISSING, example_codes.dtype)])
        digest = hashlib.sha256(b"".join(column.tobytes() for column in (*columns, given_codes))).digest()
        classification = self._cache.results.get(digest)
        if not classification:
            codes, probability = classify_songs(columns, given_codes)
            classification = codes[len(example_rows) :].copy(), probability[len(example_rows) :].copy()
        self._classifications[digest] = classification
        self._names.codes[rows] = classification[0]
        self._probability[rows] *= classification[1]

    def _find_other_species(self) -> BoolArray:
        """Return which songs a user gave another species than the census gave their bird."""
        labels = self._labels
        summary = self._assignment.summary
        is_other = labels.is_species_corrected & ~labels.is_species_of_bird & ~self._is_pinned
        species_by_bird = summary.map_species() if summary else {}
        for row in np.flatnonzero(is_other).tolist():
            bird_species = species_by_bird.get(self._assignment.individual.get_value(row))
            is_other[row] = bird_species not in (None, labels.species.get_value(row))
        return is_other
