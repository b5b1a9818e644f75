"""Online learning of themes: an unknown song creates a theme, and a second song confirms it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from station.core.events import Match
from station.detection.speech_screen import ScreenedAudio
from station.dsp.filters import compute_moving_average
from station.identification.features import STEPS_PER_NEPER, SongFeatures
from station.identification.library import CachedEmbedding, EntryStatus, Library
from station.identification.theme_matcher import NearestTheme


@dataclass(frozen=True, kw_only=True)
class LearningParameters:
    """Tuned on rendered scenes and the real recordings of docs/measurements.md."""

    max_unconfirmed_count: int = 50  # above this, the oldest unconfirmed themes are deleted
    max_example_count: int = 4  # per learned theme
    min_example_similarity: float = 0.33  # to the theme's first example, so that the examples cannot drift
    max_example_similarity: float = 0.6  # to its nearest example; a more similar song is redundant
    smoothing_frames: int = 3  # moving average of the level in the contrast test
    background_percentile: int = 33  # of a frame's bands; estimates its broadband level
    min_contrast_db: float = 10.0  # of a time-frequency bin over that level
    min_contrast_bin_count: int = 80  # bins with that contrast that an example needs


LEARNING_PARAMETERS = LearningParameters()


def learn_song(
    library: Library,
    audio: ScreenedAudio,
    features: SongFeatures,
    nearest: NearestTheme | None,
    get_embedding: Callable[[], CachedEmbedding],
    *,
    parameters: LearningParameters = LEARNING_PARAMETERS,
) -> Match | None:
    """Update `library` with a song, and return the song's match. Enrolled themes are never changed.

    Args:
        get_embedding: Called if the song becomes an example, so that its embedding is stored with it.
    """
    if nearest and nearest.match.name:
        _update_theme(library, audio, features, nearest, get_embedding, parameters)
        return nearest.match
    if not is_usable_example(audio, features, parameters):
        return nearest.match if nearest else None
    name = library.create_theme(
        audio.waveform, get_embedding(), max_unconfirmed_count=parameters.max_unconfirmed_count
    )
    score = round(1 - nearest.match.score, 4) if nearest else 1.0  # that the song is of no known theme
    return Match(name=name, nearest=name, score=score, new=True)


def has_spectral_contrast(
    features: SongFeatures, *, parameters: LearningParameters = LEARNING_PARAMETERS
) -> bool:
    """Return whether enough time-frequency bins exceed both the noise floor and their frame's other bands."""
    db_per_step = np.float32(10 / np.log(10) / STEPS_PER_NEPER)
    level_db = compute_moving_average(features.log_snr * db_per_step, parameters.smoothing_frames, axis=0)
    background_rank = level_db.shape[1] * parameters.background_percentile // 100
    contrast_db = level_db - np.sort(level_db, axis=1)[:, background_rank, None]
    return bool((contrast_db > parameters.min_contrast_db).sum() >= parameters.min_contrast_bin_count)


def _update_theme(
    library: Library,
    audio: ScreenedAudio,
    features: SongFeatures,
    nearest: NearestTheme,
    get_embedding: Callable[[], CachedEmbedding],
    parameters: LearningParameters,
) -> None:
    """Confirm the matched theme, and add the song as an example if it is informative."""
    theme = nearest.theme
    is_unconfirmed = theme.status == EntryStatus.UNCONFIRMED
    if theme.status == EntryStatus.ENROLLED or (is_unconfirmed and library.is_full):
        return
    is_new_example = (
        len(theme.example_ids) < parameters.max_example_count
        and nearest.first_example_similarity > parameters.min_example_similarity
        and nearest.similarity < parameters.max_example_similarity
        and is_usable_example(audio, features, parameters)
    )
    if is_new_example:
        library.confirm_theme(theme, audio.waveform, get_embedding())
    elif is_unconfirmed:
        library.confirm_theme(theme, None)


def is_usable_example(
    audio: ScreenedAudio, features: SongFeatures, parameters: LearningParameters = LEARNING_PARAMETERS
) -> bool:
    """Return whether a song may be learned. The library stores audio, so it must contain no speech."""
    return has_spectral_contrast(features, parameters=parameters) and not audio.contains_speech
