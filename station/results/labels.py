"""Each song's site, theme and species, under their current names and with the user's corrections."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from station.core.arrays import BoolArray, FloatArray
from station.identification.theme_names import LEARNED_NAME_PATTERN, ThemeNames, ThemeReference
from station.results.categorical import Categorical, pair_columns
from station.results.corrections import AnchoredCorrection, CorrectedField, Correction
from station.results.song_table import SongTable, StoredSite, StoredTheme


class Site(NamedTuple):
    """One frame of coordinates. Without an array, it may have no name."""

    station: str
    name: str | None

    def format_label(self) -> str:
        """Return the text for a heading or a message."""
        return "/".join(filter(None, self)) or "the recording"


@dataclass(frozen=True, kw_only=True)
class SongLabels:
    """Columns with the rows of a `SongTable`."""

    site: Categorical[Site]
    theme: Categorical[str]
    species: Categorical[str]
    is_bird: BoolArray
    identified_theme: Categorical[str]  # without the corrections of single songs, for validation
    is_theme_corrected: BoolArray
    is_species_corrected: BoolArray
    is_species_of_bird: BoolArray  # corrected for its whole bird or theme, rather than for the song alone
    theme_ids: dict[str, str]  # by name, for the themes of a library


def label_songs(
    songs: SongTable,
    corrections: Sequence[AnchoredCorrection],
    deployment_sites: Mapping[str, str | None],
    library_names: ThemeNames | None,
) -> SongLabels:
    """Apply `corrections` in order. `assign_individuals` applies the names of birds."""
    theme_names = library_names or _infer_theme_names(songs.theme)
    # Each station of a collector numbers its own learned themes.
    is_qualified = not library_names and songs.station_count > 1
    theme_ids: dict[str, str] = {}

    def get_name(reference: ThemeReference, station_id: str = "") -> str:
        name, theme_id, _ = theme_names.resolve_theme(reference)
        if is_qualified and LEARNED_NAME_PATTERN.fullmatch(name) and station_id:
            name = f"{station_id}/{name}"
        if theme_id:
            theme_ids.setdefault(name, theme_id)
        return name

    theme = songs.theme.map_values(lambda stored: get_name(stored.reference, stored.station))
    identified_theme = theme.map_values(str)
    species = songs.species.map_values(str)
    is_bird = np.ones(len(songs), bool)
    is_theme_corrected = np.zeros(len(songs), bool)
    is_species_corrected = np.zeros(len(songs), bool)
    is_species_of_bird = np.zeros(len(songs), bool)
    for anchored in corrections:
        correction = anchored.correction
        rows = anchored.rows
        scope = correction.scope
        is_bird[rows] = correction.field is not CorrectedField.NOT_BIRD
        source_themes = {_get_scope_name(reference, theme_names) for reference in scope.themes}
        theme_rows = np.flatnonzero(theme.match_values(source_themes)) if source_themes else rows[:0]
        if correction.field is CorrectedField.THEME:
            name = _get_scope_name(correction.value, theme_names)
            theme.assign_value(np.concatenate([rows, theme_rows]), name)
            is_theme_corrected[rows] = True
            if source_themes:
                identified_theme.assign_value(identified_theme.match_values(source_themes), name)
            # A theme that is only renamed keeps its id.
            inherited_ids = [theme_ids.pop(source) for source in sorted(source_themes & theme_ids.keys())]
            theme_id = theme_names.resolve_theme(correction.value).id or next(iter(inherited_ids), None)
            theme_ids |= {name: theme_id} if theme_id else {}
        elif correction.field is CorrectedField.SPECIES:
            species.assign_value(np.concatenate([rows, theme_rows]), correction.value.name)
            is_species_corrected[rows] = True
            is_species_corrected[theme_rows] = True
            is_species_of_bird[rows] = False
            is_species_of_bird[anchored.bird_rows] = True
            is_species_of_bird[theme_rows] = True
        elif correction.field is CorrectedField.NOT_BIRD:
            is_bird[theme_rows] = False

    time_s = np.where(songs.is_dated, songs.time_s, np.nan)
    return SongLabels(
        site=resolve_sites(
            songs.site, time_s, [anchored.correction for anchored in corrections], deployment_sites
        ),
        theme=theme,
        species=species,
        is_bird=is_bird,
        identified_theme=identified_theme,
        is_theme_corrected=is_theme_corrected,
        is_species_corrected=is_species_corrected,
        is_species_of_bird=is_species_of_bird,
        theme_ids=theme_ids,
    )


def resolve_sites(
    stored: Categorical[StoredSite],
    time_s: FloatArray,
    corrections: Sequence[Correction],
    deployment_sites: Mapping[str, str | None],
) -> Categorical[Site]:
    """Return the site of each song or run. `time_s` is Unix time, or NaN."""
    names = stored.map_values(lambda site: get_stored_site_name(site, deployment_sites))
    site_corrections = [correction for correction in corrections if correction.field is CorrectedField.SITE]
    if not site_corrections:
        return stored.map_values(
            lambda site: Site(site.station, get_stored_site_name(site, deployment_sites))
        )
    for correction in site_corrections:
        scope = correction.scope
        is_selected = names.match_values(scope.sites) | stored.match_values(
            {site for site in stored.values if site.deployment in scope.sites or site.station in scope.sites}
        )
        if scope.start or scope.end:
            is_selected &= time_s >= (scope.start.timestamp() if scope.start else -math.inf)
            is_selected &= time_s < (scope.end.timestamp() if scope.end else math.inf)
        names.assign_value(is_selected, correction.value.name)
    pairs = pair_columns(stored.map_values(lambda site: site.station), names)
    return pairs.map_values(lambda pair: Site(pair[0] or "", pair[1]))


def get_stored_site_name(site: StoredSite, deployment_sites: Mapping[str, str | None]) -> str | None:
    """Return a site's name before any correction. An array of unknown geometry is named by its deployment."""
    unknown_name = (site.deployment or None) if site.has_array else None
    return site.site or deployment_sites.get(site.deployment, unknown_name)


def _get_scope_name(reference: ThemeReference, theme_names: ThemeNames) -> str:
    """A name without an id is not a library's, so no later change of the library affects it."""
    if not reference.id:
        return reference.name
    current = theme_names.resolve_theme(reference)
    # In a new analysis with another library, a learned name stands for another theme.
    is_other_theme = current.id != reference.id and not theme_names.has_theme_id(reference.id)
    if is_other_theme and LEARNED_NAME_PATTERN.fullmatch(reference.name):
        return f"{reference.name} (of another library)"
    return current.name


def _infer_theme_names(themes: Categorical[StoredTheme]) -> ThemeNames:
    """Without the library, a theme has the name under which it was last heard."""
    last_rows = np.zeros(len(themes.values) + 1, int)
    last_rows[themes.codes] = np.arange(len(themes.codes))
    ordered_themes = [themes.values[code] for code in np.argsort(last_rows[:-1]).tolist()]
    return ThemeNames({theme.id: theme.name for theme in ordered_themes if theme.id})
