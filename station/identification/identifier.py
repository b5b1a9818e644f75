"""Identify a song's theme and species with the configured library, classifier and BirdNET."""

from dataclasses import replace
from datetime import date
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from station.config.schema import Config
from station.core.arrays import FloatArray
from station.core.events import Identification, Match
from station.detection.speech_screen import ScreenedAudio
from station.identification.birdnet import BirdNet
from station.identification.birdnet_labeller import BirdNetLabeller
from station.identification.classifier import ThemeClassifier
from station.identification.encoder import SiameseEncoder
from station.identification.features import SongFeatures
from station.identification.learning import learn_song
from station.identification.library import Library
from station.identification.species_encoder import SpeciesEncoder
from station.identification.species_matcher import SpeciesMatcher
from station.identification.theme_matcher import ThemeMatcher


class SongIdentifier:
    """Identifies songs, and follows changes of the library. With `learn`, it adds unknown themes to it."""

    def __init__(self, config: Config, library: Library | None = None, *, learn: bool = False) -> None:
        models = config.models
        self.band_hz = config.detect.band_hz
        self.is_learning = learn
        self._encoder = SiameseEncoder(models.encoder) if library else None
        self._classifier = ThemeClassifier(models.classifier) if models.classifier else None
        self._birdnet = BirdNet(models.birdnet) if models.birdnet else None
        self._labeller = (
            BirdNetLabeller(self._birdnet, config.array.origin, models.species_list)
            if self._birdnet
            else None
        )
        self._species_encoder = SpeciesEncoder(models.species_encoder)
        self.set_library(library)

    def set_library(self, library: Library | None) -> None:
        """Switch to another library without loading the models again."""
        self.library = library
        self.theme_matcher = (
            ThemeMatcher(library, self._encoder, self.band_hz) if library and self._encoder else None
        )
        self._species_matcher = SpeciesMatcher(library, self._species_encoder, self._labeller, self.band_hz)
        self._library_revision: int | None = None
        self._theme_ids: dict[str | None, str] = {}  # by name
        self._reload_library_if_changed()

    @cached_property
    def model_paths(self) -> dict[str, Path]:
        """The file of each loaded model, by its key in the config's `models` section."""
        models = {"encoder": self._encoder, "classifier": self._classifier, "birdnet": self._birdnet}
        paths = {key: model.path for key, model in models.items() if model}
        if self.library:
            paths["species_encoder"] = self._species_encoder.path
        return paths | (self._labeller.model_paths if self._labeller else {})

    def identify_song(
        self,
        song: FloatArray | ScreenedAudio,
        features: SongFeatures | None = None,
        song_date: date | None = None,
    ) -> Identification:
        """Identify a mono waveform at `SAMPLE_RATE_HZ`. `features`, if given, are those for `band_hz`."""
        if not self.model_paths:
            return Identification()
        self._reload_library_if_changed()
        audio = song if isinstance(song, ScreenedAudio) else ScreenedAudio(song)
        features = features or SongFeatures.from_audio(audio.waveform, self.band_hz)
        theme = self._add_theme_id(self._identify_theme(features, audio))
        theme_name = theme.name if theme else None
        species = self._species_matcher.identify_species(
            audio.waveform, features, theme_name=theme_name, song_date=song_date
        )
        return Identification(theme=theme, species=species, library_revision=self._library_revision)

    def identify_features(self, features: SongFeatures, previous_species: Match | None) -> Identification:
        """Identify a song from its stored features alone, without learning.

        BirdNET needs the waveform, so where it is configured the species remains `previous_species`.
        """
        self._reload_library_if_changed()
        species = None
        if not self._birdnet:
            species = self._species_matcher.identify_species(np.zeros(0), features)
        return Identification(
            theme=self._add_theme_id(self._identify_theme(features, None)),
            species=species or previous_species,
            library_revision=self._library_revision,
        )

    def save_embeddings(self) -> None:
        """Cache the examples' embeddings in the library, so that the next start need not compute them."""
        if self.theme_matcher:
            self.theme_matcher.save_embeddings()
        self._species_matcher.save_embeddings()

    def _identify_theme(self, features: SongFeatures, audio: ScreenedAudio | None) -> Match | None:
        """Apply the classifier, and search the library for a song that it rejects as unknown."""
        classifier_match = self._classify_theme(features, audio)
        if (classifier_match and classifier_match.name) or not (self.library and self.theme_matcher):
            return classifier_match
        if self.is_learning and audio:
            template = self.theme_matcher.create_template(features)
            nearest = self.theme_matcher.match_template(template)
            get_embedding = partial(self.theme_matcher.serialize_template, template)
            library_match = learn_song(self.library, audio, features, nearest, get_embedding)
            self._reload_library_if_changed()
        else:
            nearest = self.theme_matcher.find_nearest_theme(features)
            library_match = nearest.match if nearest else None
        matches = filter(None, (library_match, classifier_match))
        return max(matches, key=lambda match: match.score, default=None)

    def _classify_theme(self, features: SongFeatures, audio: ScreenedAudio | None) -> Match | None:
        """A classifier that was trained for another band needs the waveform, to compute its features."""
        if self._classifier is None:
            return None
        if self._classifier.band_hz != self.band_hz:
            if audio is None:
                return None
            features = SongFeatures.from_audio(audio.waveform, self._classifier.band_hz)
        return self._classifier.classify_song(features)

    def _add_theme_id(self, match: Match | None) -> Match | None:
        return match and replace(match, id=self._theme_ids.get(match.name))

    def _reload_library_if_changed(self) -> None:
        if not (self.library and self.theme_matcher):
            return
        revision = self.library.get_revision()
        if revision == self._library_revision:
            return
        entries = self.library.list_entries()
        self.theme_matcher.load_themes([entry for entry in entries if entry.kind == "theme"])
        self._species_matcher.load_species([entry for entry in entries if entry.kind == "species"])
        self._theme_ids = {entry.name: entry.uid for entry in entries if entry.kind == "theme"}
        self._library_revision = revision
        if self.is_learning:
            self.save_embeddings()
