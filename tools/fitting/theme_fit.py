"""Fit a theme to the audio files of its renditions."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from station.audio.files import read_song
from station.core.arrays import FloatArray
from station.core.errors import InputError
from station.identification.encoder import SiameseEncoder
from station.identification.features import BandHz, SongFeatures
from station.identification.template import Template, compute_adjusted_similarity
from station.identification.theme_matcher import THEME_MATCHER_PARAMETERS
from station_tools.fitting.recurrence import find_unconfirmed_syllables
from station_tools.fitting.song_fit import FitError, FitQuality, SongFit, fit_song
from station_tools.fitting.variation import estimate_variation
from station_tools.synthesis.theme import Theme

log = logging.getLogger(__name__)

MAX_ADEQUATE_ERROR = 0.3  # of a song or a syllable; above it, the difference is plain in the plot


@dataclass(frozen=True, kw_only=True)
class Rendition:
    """A file that could be fitted."""

    path: Path
    waveform: FloatArray
    fit: SongFit
    quality: FitQuality
    is_same_theme: bool  # as the reference rendition

    def to_dict(self) -> dict[str, Any]:
        """Return the record that `station-tools fit` prints."""
        return {
            "file": str(self.path),
            "syllables": len(self.fit.theme.syllables),
            "median_error": round(self.quality.median_error, 4),
            "spectrogram_error": round(self.quality.spectrogram_error, 3),
            "max_syllable_error": round(max(self.quality.syllable_errors), 3),
            "omitted_notes": len(self.fit.omitted_notes),
            "same_theme": self.is_same_theme,
        }


@dataclass(frozen=True, kw_only=True)
class ThemeFit:
    """A theme and the renditions behind it. The first rendition is the reference."""

    theme: Theme
    renditions: Sequence[Rendition]


def fit_theme(paths: Sequence[Path], band_hz: BandHz) -> ThemeFit:
    """Fit the syllables to the first usable file, and the variation to the others of the same theme.

    A file that cannot be fitted, or that holds another theme, is skipped with a warning.

    Raises:
        InputError: If a file cannot be read, or no file can be fitted.
    """
    waveforms = {path: read_song(path) for path in paths}
    fits = _fit_songs(waveforms, band_hz, last_path=paths[-1])
    reference_path = next(iter(fits))
    encoder = SiameseEncoder()
    templates = {
        path: Template.from_features(SongFeatures.from_audio(waveforms[path], band_hz), encoder)
        for path in fits
    }

    matching_fits = {}
    for path, fit in list(fits.items())[1:]:
        if (
            compute_adjusted_similarity(templates[path], templates[reference_path])
            >= THEME_MATCHER_PARAMETERS.match_threshold
        ):
            matching_fits[path] = fit
        else:
            log.warning("%s is skipped: it does not match the theme of %s.", path, reference_path)
    fits[reference_path] = _remove_unconfirmed_syllables(
        reference_path, fits[reference_path], list(matching_fits.values())
    )

    renditions = [
        Rendition(
            path=path,
            waveform=waveforms[path],
            fit=fit,
            quality=fit.measure_quality(),
            is_same_theme=path == reference_path or path in matching_fits,
        )
        for path, fit in fits.items()
    ]
    _log_inadequate_fit(renditions[0])
    theme = fits[reference_path].theme
    variation = estimate_variation(theme, [fit.theme for fit in matching_fits.values()])
    return ThemeFit(theme=replace(theme, variation=variation), renditions=renditions)


def _remove_unconfirmed_syllables(path: Path, fit: SongFit, other_fits: Sequence[SongFit]) -> SongFit:
    """Remove the soft syllables that no other rendition has, and warn of the loud ones."""
    for unconfirmed in find_unconfirmed_syllables(fit, other_fits):
        start_s = unconfirmed.syllable.start_s
        if unconfirmed.is_loud:
            log.warning(
                "%s: no other song has the syllable at %.2f s; "
                "delete it from the theme if it is another bird's.",
                path,
                start_s,
            )
        else:
            log.info("%s: the soft syllable at %.2f s is omitted, since no other song has it.", path, start_s)
            fit = fit.omit_syllable(unconfirmed.syllable)
    return fit


def _log_inadequate_fit(rendition: Rendition) -> None:
    quality = rendition.quality
    numbers = [
        str(number) for number, error in enumerate(quality.syllable_errors, 1) if error > MAX_ADEQUATE_ERROR
    ]
    if quality.spectrogram_error > MAX_ADEQUATE_ERROR:
        log.warning(
            "%s: spectrogram_error %.2f is above %g, so the theme is a poor copy; give a clearer song first.",
            rendition.path,
            quality.spectrogram_error,
            MAX_ADEQUATE_ERROR,
        )
    elif numbers:
        log.warning(
            "%s: the error is above %g for syllable %s, "
            "which may be another bird's or poorly fitted; check the plot.",
            rendition.path,
            MAX_ADEQUATE_ERROR,
            ", ".join(numbers),
        )


def _fit_songs(waveforms: Mapping[Path, FloatArray], band_hz: BandHz, last_path: Path) -> dict[Path, SongFit]:
    fits: dict[Path, SongFit] = {}
    for path, waveform in waveforms.items():
        try:
            fits[path] = fit_song(waveform, band_hz)
        except FitError as error:
            if not fits and path == last_path:
                raise InputError(f"{path}: cannot be fitted: {error}") from None
            log.warning("%s is skipped: %s.", path, error)
    return fits
