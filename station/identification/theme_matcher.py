"""Open-set theme recognition: the nearest template in the library, and whether it is near enough."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from station.core.events import Match
from station.identification.coarse_search import CandidateIndex
from station.identification.detail_score import (
    DETAIL_PARAMETERS,
    calibrate_detail_threshold,
    compute_detail_score,
    is_detail_test_needed,
)
from station.identification.embedding_cache import EmbeddingCache
from station.identification.encoder import EMBEDDING_VERSION, ENCODER_PARAMETERS, SiameseEncoder
from station.identification.features import BandHz, SongFeatures, get_feature_version
from station.identification.library import CachedEmbedding, EntryStatus, Library, LibraryEntry
from station.identification.template import (
    Template,
    compute_adjusted_similarity,
    compute_call_penalty,
    is_valid_template,
    read_descriptor,
)


@dataclass(frozen=True, kw_only=True)
class ThemeMatcherParameters:
    """Tuned on rendered scenes and the real recordings of docs/measurements.md."""

    match_threshold: float = 0.295  # the adjusted similarity that scores 0.5
    score_scale: float = 0.12  # similarity per unit of the score's log odds
    candidate_count: int = 6  # templates from the coarse search that are compared in full
    call_candidate_count: int = 12  # the same for a call, which the coarse search ranks less well
    min_enrolled_count: int = 2  # of those, so that learned themes cannot displace the enrolled ones
    min_coarse_ratio: float = 0.8  # once a song has matched, candidates further behind the first are skipped
    early_exit_rank: int = 3  # the search stops after this many candidates ...
    early_exit_similarity: float = 0.12  # ... if none of them has this similarity
    duplicate_similarity: float = 0.4  # from which two themes are near-duplicates
    duplicate_query_count: int = 6  # examples of a theme that are searched for near-duplicates
    max_probe_count: int = 48  # enrolled themes that calibrate the open-set threshold


THEME_MATCHER_PARAMETERS = ThemeMatcherParameters()


@dataclass(frozen=True, kw_only=True)
class NearestTheme:
    """The theme that is most similar to a song. `match.name` is None if the song is rejected as unknown."""

    theme: LibraryEntry
    similarity: float
    first_example_similarity: float  # -inf if that example is not among the song's nearest
    match: Match


@dataclass(frozen=True, kw_only=True)
class _Candidate:
    theme: LibraryEntry
    example_id: int
    template: Template
    similarity: float


class ThemeMatcher:
    """Nearest-neighbour search of templates, which are the embeddings of the library's theme examples."""

    def __init__(
        self,
        library: Library,
        encoder: SiameseEncoder,
        band_hz: BandHz,
        *,
        parameters: ThemeMatcherParameters = THEME_MATCHER_PARAMETERS,
    ) -> None:
        versions = f"embedding {EMBEDDING_VERSION}, features {get_feature_version(band_hz)}"
        cache_key = f"encoder {encoder.digest[:16]}, {versions}, {band_hz}"
        if encoder.parameters != ENCODER_PARAMETERS:
            cache_key += f", {encoder.parameters}"
        self._cache = EmbeddingCache(
            library,
            cache_key=cache_key,
            compute_embedding=lambda waveform: self.create_template(
                SongFeatures.from_audio(waveform, band_hz)
            ).to_bytes(),
            is_valid=is_valid_template,
        )
        self._encoder = encoder
        self._parameters = parameters
        self._examples: list[tuple[LibraryEntry, int]] = []  # theme and example id, in the index's order
        self._index = CandidateIndex([])
        self._descriptors: dict[int, bytes] = {}  # by example id, in the same order
        self._enrolled_themes: list[LibraryEntry] = []

    def load_themes(self, themes: Sequence[LibraryEntry]) -> None:
        """Index the examples of `themes`, reusing the descriptors of those that are already indexed."""
        self._examples = [(theme, example_id) for theme in themes for example_id in theme.example_ids]
        self._descriptors = {
            example_id: self._descriptors.get(example_id)
            or read_descriptor(self._cache.get_embedding(example_id))
            for _, example_id in self._examples
        }
        is_enrolled = np.array([theme.status == EntryStatus.ENROLLED for theme, _ in self._examples], bool)
        self._index = CandidateIndex(list(self._descriptors.values()), is_enrolled)
        enrolled_themes = [theme for theme in themes if theme.status == EntryStatus.ENROLLED]
        if enrolled_themes != self._enrolled_themes:
            self._enrolled_themes = enrolled_themes
            vars(self).pop("open_set_threshold", None)  # invalidates the cached property

    def save_embeddings(self) -> None:
        """Write newly computed templates to the library."""
        self._cache.save_embeddings()

    def find_nearest_theme(self, features: SongFeatures) -> NearestTheme | None:
        """Return the nearest theme and its score, or None if no theme is loaded."""
        return self.match_template(self.create_template(features)) if self._examples else None

    def create_template(self, features: SongFeatures) -> Template:
        """Run the encoder on a song."""
        return Template.from_features(features, self._encoder)

    def serialize_template(self, template: Template) -> CachedEmbedding:
        """Return what the library is to cache if the song of `template` becomes an example."""
        return CachedEmbedding(self._cache.cache_key, template.to_bytes())

    def match_template(self, query: Template) -> NearestTheme | None:
        """Like `find_nearest_theme`. An enrolled theme that matches outranks a nearer learned one."""
        candidates = self._compare_candidates(query)
        if not candidates:
            return None
        enrolled = [candidate for candidate in candidates if candidate.theme.status == EntryStatus.ENROLLED]
        margin = self._compute_margin(query, enrolled[0]) if enrolled else -math.inf
        if margin >= 0:
            candidates = enrolled
        nearest = candidates[0]
        if nearest.theme.status != EntryStatus.ENROLLED:
            margin = self._compute_margin(query, nearest)

        # Another theme that also matches lowers the score towards 0.5.
        rival = next((candidate for candidate in candidates if candidate.theme != nearest.theme), None)
        if rival:
            margin = min(margin, abs(nearest.similarity - rival.similarity))
        similarities = {candidate.example_id: candidate.similarity for candidate in candidates}
        return NearestTheme(
            theme=nearest.theme,
            similarity=nearest.similarity,
            first_example_similarity=similarities.get(nearest.theme.example_ids[0], -math.inf),
            match=Match.from_log_odds(nearest.theme.name, margin / self._parameters.score_scale),
        )

    def find_near_duplicates(
        self, themes: Sequence[LibraryEntry], min_similarity: float | None = None
    ) -> Iterator[tuple[LibraryEntry, LibraryEntry, float]]:
        """Yield (theme, nearest other theme, similarity) for each of `themes` that has a near-duplicate.

        Args:
            min_similarity: By default, the parameter `duplicate_similarity`.
        """
        if min_similarity is None:
            min_similarity = self._parameters.duplicate_similarity
        for theme in themes:
            neighbours = [
                candidate
                for example_id in theme.example_ids[: self._parameters.duplicate_query_count]
                for candidate in self._compare_candidates(
                    self.read_template(example_id), excluded_theme=theme
                )
            ]
            nearest = max(neighbours, key=lambda neighbour: neighbour.similarity, default=None)
            if nearest and nearest.similarity >= min_similarity:
                yield theme, nearest.theme, nearest.similarity

    @cached_property
    def open_set_threshold(self) -> float | None:
        """The open-set score that a match needs, or None unless many enrolled themes are near-duplicates.

        It is calibrated by leave-one-out: each probe theme is an unknown class to the other themes, so its
        score against them is an impostor score.
        """
        parameters = self._parameters
        stride = len(self._enrolled_themes) // parameters.max_probe_count + 1
        probe_themes = self._enrolled_themes[::stride]
        if len(probe_themes) < DETAIL_PARAMETERS.min_impostor_count:
            return None
        impostor_scores = []
        for theme in probe_themes:
            query = self.read_template(theme.example_ids[0])
            duplicates = [
                candidate.template
                for candidate in self._compare_candidates(query, excluded_theme=theme)
                if candidate.theme.status == EntryStatus.ENROLLED
                and candidate.similarity > parameters.duplicate_similarity
            ]
            if duplicates:
                impostor_scores.append(
                    compute_detail_score(query.embedding, duplicates[0].embedding, query.peak_snr)
                )
        if not is_detail_test_needed(len(impostor_scores), len(probe_themes)):
            return None
        return calibrate_detail_threshold(impostor_scores)

    def read_template(self, example_id: int) -> Template:
        """Return the template of one of the library's examples."""
        return Template.from_bytes(self._cache.get_embedding(example_id))

    def _compute_margin(self, query: Template, candidate: _Candidate) -> float:
        """Return by how much a match passes the stricter of its tests; negative if it fails."""
        margin = candidate.similarity - self._parameters.match_threshold
        if margin < 0 or candidate.theme.status != EntryStatus.ENROLLED or self.open_set_threshold is None:
            return margin
        detail_score = compute_detail_score(query.embedding, candidate.template.embedding, query.peak_snr)
        return min(margin, detail_score - self.open_set_threshold)

    def _compare_candidates(
        self, query: Template, *, excluded_theme: LibraryEntry | None = None
    ) -> list[_Candidate]:
        """Return the examples that the coarse search selects, nearest first."""
        parameters = self._parameters
        candidates: list[_Candidate] = []
        matched_statuses: set[str] = set()
        for index, is_distant in self._select_examples(query, excluded_theme):
            if len(candidates) >= parameters.early_exit_rank and all(
                candidate.similarity < parameters.early_exit_similarity for candidate in candidates
            ):
                break
            theme, example_id = self._examples[index]
            may_outrank = (
                theme.status == EntryStatus.ENROLLED and EntryStatus.ENROLLED not in matched_statuses
            )
            if is_distant and matched_statuses and not may_outrank:
                continue
            template = self.read_template(example_id)
            similarity = compute_adjusted_similarity(query, template)
            if similarity >= parameters.match_threshold:
                matched_statuses.add(theme.status)
            candidates.append(
                _Candidate(theme=theme, example_id=example_id, template=template, similarity=similarity)
            )
        return sorted(
            candidates,
            key=lambda candidate: compute_call_penalty(query, candidate.template) - candidate.similarity,
        )

    def _select_examples(
        self, query: Template, excluded_theme: LibraryEntry | None
    ) -> list[tuple[int, bool]]:
        """Return the coarse search's examples in order, and whether each is far behind the first."""
        if not self._examples:
            return []
        parameters = self._parameters
        count = parameters.call_candidate_count if query.is_call else parameters.candidate_count
        if excluded_theme:
            indices, peaks = self._index.find_candidates(
                query.descriptor, count + len(excluded_theme.example_ids)
            )
            is_included = [self._examples[index][0] != excluded_theme for index in indices]
            indices = indices[is_included]
            peaks = peaks[is_included]
        else:
            indices, peaks = self._index.find_candidates(
                query.descriptor, count, parameters.min_enrolled_count
            )
        min_peak = 0 if query.is_call else parameters.min_coarse_ratio * peaks.max(initial=0)
        return list(zip(indices.tolist(), (peaks < min_peak).tolist(), strict=True))
