"""Replace a library's learned themes by those that clustering a store's songs finds."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, nullcontext

import numpy as np

from station.core.arrays import FloatArray
from station.core.errors import InputError
from station.detection.speech_screen import ScreenedAudio
from station.identification.classifier import ThemeClassifier
from station.identification.encoder import SiameseEncoder
from station.identification.features import SongFeatures
from station.identification.learning import has_spectral_contrast, is_usable_example
from station.identification.library import MAX_LEARNED_THEMES, EntryStatus, Library
from station.identification.library_format import encode_example
from station.identification.reclustering import cluster_songs, select_examples
from station.identification.template import Template, compute_adjusted_similarity
from station.identification.theme_matcher import THEME_MATCHER_PARAMETERS, ThemeMatcher
from station.results.dataset import EventDataset
from station.results.reprocess import check_band
from station.storage.clip_store import ClipStore
from station.storage.event_store import EventStore
from station.storage.paths import CLIPS_FILENAME

log = logging.getLogger(__name__)

EXAMPLE_CANDIDATE_COUNT = 12  # clips of a theme, from which its examples are selected


def recluster_library(dataset: EventDataset, *, save: bool) -> Library:
    """Return the dataset's library with reclustered themes: a copy in memory, unless `save`."""
    if dataset.only:
        raise InputError(f"{dataset.path}: all its sites share the themes; use --recluster without --only")
    with dataset.open_store("features") as store:
        if not dataset.library_directory:
            raise InputError(f"{dataset.path}: has no library; name the one of its songs with --library")
        for snapshot in dataset.read_deployments().values():
            check_band(dataset, tuple(snapshot["detect"]["band_hz"]))
        library = Library(dataset.library_directory)
        if save:
            library.check_writable()
        else:
            with library as stored_library:
                library = stored_library.copy_to_memory()
        has_clips = (dataset.path / CLIPS_FILENAME).is_file()
        with closing(ClipStore(dataset.path)) if has_clips else nullcontext() as clips:
            _Reclusterer(dataset, library, store, clips).replace_themes()
    return library


def find_predecessors(clusters: Sequence[Sequence[str]], old_names: Mapping[str, str]) -> list[list[str]]:
    """Return for each cluster the old themes that have half their songs in it, the largest share first.

    Args:
        old_names: The old theme by song id. Each is the predecessor of at most one cluster.
    """
    song_counts = Counter(old_names.values())
    predecessors = []
    for song_ids in clusters:
        shared_counts = Counter(old_names[song_id] for song_id in song_ids if song_id in old_names)
        names = [name for name, count in shared_counts.most_common() if 0 < song_counts[name] <= 2 * count]
        for name in names:
            del song_counts[name]
        predecessors.append(names)
    return predecessors


class _Reclusterer:
    """Songs that an enrolled theme or the classifier identifies take no part."""

    def __init__(
        self, dataset: EventDataset, library: Library, store: EventStore, clips: ClipStore | None
    ) -> None:
        config = dataset.config
        self._dataset = dataset
        self._library = library
        self._store = store
        self._clips = clips
        self._band_hz = config.detect.band_hz
        self._encoder = SiameseEncoder(config.models.encoder)
        classifier = ThemeClassifier(config.models.classifier) if config.models.classifier else None
        self._classifier = classifier if classifier and classifier.band_hz == self._band_hz else None
        themes = [entry for entry in library.list_entries() if entry.kind == "theme"]
        self._old_themes = {theme.name: theme for theme in themes if theme.status != EntryStatus.ENROLLED}
        self._matcher = ThemeMatcher(library, self._encoder, self._band_hz)
        self._matcher.load_themes([theme for theme in themes if theme.status == EntryStatus.ENROLLED])
        self._old_names: dict[str, str] = {}  # the learned theme by song id, for songs with valid features

    def replace_themes(self) -> None:
        """Cluster the songs, and change the library in one transaction."""
        season = self._dataset.load_season()
        song_ids = []
        for row in np.flatnonzero(season.labels.is_bird).tolist():
            song_ids.append(season.songs.id[row].decode())
            name = season.labels.theme.get_value(row)
            if name is not None and name in self._old_themes:
                self._old_names[song_ids[-1]] = name
        clusters = cluster_songs(song_ids, self._load_template)
        used_names = set(self._old_names.values())
        # Such as those of another store, or of an interrupted run that saved the library and no songs.
        unused = [theme for name, theme in self._old_themes.items() if name not in used_names]
        unused_count = sum(theme.status == EntryStatus.LEARNED for theme in unused)
        if len(clusters) + unused_count > MAX_LEARNED_THEMES:
            log.warning("The rarest themes are left out, above the limit of %d.", MAX_LEARNED_THEMES)
            del clusters[max(0, MAX_LEARNED_THEMES - unused_count) :]
        unused_matcher = ThemeMatcher(self._library, self._encoder, self._band_hz)
        unused_matcher.load_themes(unused)

        succeeded_names: list[list[str]] = []
        themes = []
        for cluster, names in zip(clusters, find_predecessors(clusters, self._old_names), strict=True):
            examples = self._find_examples(cluster)
            if examples:
                nearest = unused_matcher.match_template(examples[0][1])
                if nearest and nearest.match.name and nearest.theme.name not in used_names:
                    names.append(nearest.theme.name)
                    used_names.add(nearest.theme.name)
                encoded = [encode_example(waveform) for waveform, _ in examples]
                themes.append(([self._old_themes[name] for name in names], encoded))
                succeeded_names.append(names)
        removed_names = used_names.difference(*succeeded_names)
        removed = [theme for name, theme in self._old_themes.items() if name in removed_names]
        self._library.replace_learned_themes(themes, removed)

        retained_count = sum(map(bool, succeeded_names))
        log.info(
            "Found %d themes, of which %d are new. %d old ones are merged, and %d removed.",
            len(themes),
            len(themes) - retained_count,
            sum(map(len, succeeded_names)) - retained_count,
            len(removed),
        )
        if len(themes) < len(clusters):
            log.warning(
                "%d more themes are left out, since no clip of them is stored. Raise storage.clips_mb.",
                len(clusters) - len(themes),
            )

    def _load_template(self, song_id: str) -> Template | None:
        try:
            features = SongFeatures.from_bytes(self._store.read_features(song_id) or b"", self._band_hz)
        except ValueError:
            self._old_names.pop(song_id, None)
            return None
        if not has_spectral_contrast(features):
            return None
        if self._classifier and self._classifier.classify_song(features).name:
            return None
        template = Template.from_features(features, self._encoder)
        nearest = self._matcher.match_template(template)
        return None if nearest and nearest.match.name else template

    def _find_examples(self, song_ids: Sequence[str]) -> list[tuple[FloatArray, Template]]:
        """Select examples from the songs' clips, or else from the old themes' examples that match them."""
        candidates = list(itertools.islice(self._generate_clips(song_ids), EXAMPLE_CANDIDATE_COUNT))
        candidates = candidates or list(self._generate_old_examples(song_ids))
        if not candidates:
            return []
        indices = select_examples([template for _, template in candidates])
        return [candidates[index] for index in indices]

    def _generate_clips(self, song_ids: Sequence[str]) -> Iterator[tuple[FloatArray, Template]]:
        for waveform in map(self._clips.read_clip, song_ids) if self._clips else ():
            if waveform is not None:
                features = SongFeatures.from_audio(waveform, self._band_hz)
                if is_usable_example(ScreenedAudio(waveform), features):
                    yield waveform, Template.from_features(features, self._encoder)

    def _generate_old_examples(self, song_ids: Sequence[str]) -> Iterator[tuple[FloatArray, Template]]:
        sample_ids = song_ids[:EXAMPLE_CANDIDATE_COUNT]
        songs = list(filter(None, map(self._load_template, sample_ids)))
        for name in dict.fromkeys(filter(None, map(self._old_names.get, sample_ids))):
            for example_id in self._old_themes[name].example_ids:
                template = self._matcher.read_template(example_id)
                similarity = np.mean([compute_adjusted_similarity(song, template) for song in songs])
                if similarity >= THEME_MATCHER_PARAMETERS.match_threshold:
                    yield self._library.read_example(example_id), template
