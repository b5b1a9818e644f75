"""Turn what a user names into a correction, and tell what a correction changes."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from station.core.arrays import BoolArray, IntArray
from station.core.errors import InputError
from station.identification.library import normalize_name
from station.identification.theme_names import LEARNED_NAME_PATTERN, ThemeReference
from station.results.assignment import BIRD_ID_PATTERN
from station.results.categorical import MISSING, Categorical, pair_columns
from station.results.corrections import CorrectedField, Correction, Scope, create_anchors
from station.results.filters import select_site_rows
from station.results.individual_labels import format_bird_id
from station.results.season import SeasonResults

MIN_PREFIX_LENGTH = 4
KINDS = ("song", "bird", "theme")  # "bird:NAME" names only that kind
# Which kind a name means if a bird and a theme both have it. For the other fields it is ambiguous.
PREFERRED_KINDS = {CorrectedField.INDIVIDUAL: "bird", CorrectedField.THEME: "theme"}


@dataclass(frozen=True, kw_only=True)
class Change:
    """Songs whose `field` went from one value to another. Both are equal if the songs were only confirmed."""

    field: str
    before: str | bool | None
    after: str | bool | None
    songs: list[str]


def create_correction(
    season: SeasonResults, identifiers: Sequence[str], field: CorrectedField, value: str
) -> Correction:
    """Return the correction of the songs, birds and themes that `identifiers` name."""
    value = "" if field is CorrectedField.NOT_BIRD else normalize_name(value)
    song_rows, names = _resolve_identifiers(season, identifiers, field, value)
    individuals = season.birds.individual
    is_selected = individuals.match_values(names["bird"])
    is_selected[song_rows] = True
    themes = names["theme"]
    if field is CorrectedField.INDIVIDUAL:
        is_selected |= season.labels.theme.match_values(themes) & season.labels.is_bird
        themes = []
    if field is CorrectedField.INDIVIDUAL and names["bird"]:  # the bird that has this name is merged too
        is_selected |= individuals.match_values({value})
    song_counts = individuals.count_values()
    if field is CorrectedField.INDIVIDUAL:
        _check_not_reserved(value, BIRD_ID_PATTERN, song_counts, "bird")
    if field is CorrectedField.THEME and not (season.theme_names and season.theme_names.get_theme_id(value)):
        _check_not_reserved(value, LEARNED_NAME_PATTERN, season.labels.theme.count_values(), "theme")
    selected_counts = individuals[is_selected].count_values()
    birds = tuple(name for name, count in selected_counts.items() if count == song_counts[name])
    is_theme = field is CorrectedField.THEME
    return Correction(
        time=datetime.now(UTC),
        field=field,
        value=_create_theme_reference(season, value) if is_theme else ThemeReference(value),
        scope=Scope(birds=birds, themes=tuple(_create_theme_reference(season, name) for name in themes)),
        last_song_number=int(season.songs.number.max(initial=0)),
        remaining_count=sum(song_counts[name] - count for name, count in selected_counts.items()),
        anchors=create_anchors(
            season.songs, np.flatnonzero(is_selected), individuals[is_selected].match_values(birds)
        ),
    )


def create_site_correction(
    season: SeasonResults, identifiers: Sequence[str], site: str, start: datetime | None, end: datetime | None
) -> Correction:
    """Return the correction that moves sites, deployments or stations to `site`, within a period."""
    site = normalize_name(site)
    for identifier in identifiers:
        is_done = _is_done(season, identifier, CorrectedField.SITE, site)
        is_known = identifier in season.snapshots or select_site_rows(season, identifier).any()
        if not (is_known or is_done):
            raise InputError(f"no station, site or deployment is called {identifier!r}; see station sites")
    return Correction(
        time=datetime.now(UTC),
        field=CorrectedField.SITE,
        value=ThemeReference(site),
        scope=Scope(sites=tuple(identifiers), start=start, end=end),
        last_song_number=int(season.songs.number.max(initial=0)),
        anchors=create_anchors(season.songs, np.zeros(0, int)),
    )


def list_changes(before: SeasonResults, after: SeasonResults) -> list[Change]:
    """Compare two states of the same songs."""
    changes = []
    after_columns = _get_columns(after)
    for field, (old, was_corrected) in _get_columns(before).items():
        new, is_corrected = after_columns[field]
        joined = old.append_rows(new)
        is_changed = joined.codes[: len(old.codes)] != joined.codes[len(old.codes) :]
        rows = np.flatnonzero(is_changed | (was_corrected != is_corrected))
        for (old_value, new_value), indices in pair_columns(old[rows], new[rows]).group_rows().items():
            song_ids = after.songs.get_ids(rows[indices])
            changes.append(Change(field=field, before=old_value, after=new_value, songs=song_ids))
    return changes


def find_song_rows(season: SeasonResults, identifiers: Sequence[str]) -> IntArray:
    """Return the row of each id or unique prefix of one, or MISSING."""
    rows = season.songs.find_id_rows(identifiers)
    for index in np.flatnonzero(rows == MISSING).tolist():
        rows[index] = _find_prefix_row(season, identifiers[index])
    return rows


def _check_not_reserved(name: str, pattern: re.Pattern[str], names_in_use: Container[str], kind: str) -> None:
    """The station may yet issue such a name, or has retired it."""
    if pattern.fullmatch(name) and name not in names_in_use:
        raise InputError(
            f"{name!r} has the form of the station's own names, and no {kind} has it now; "
            "choose another name, or undo the correction that removed it"
        )


def _get_columns(season: SeasonResults) -> dict[str, tuple[Categorical[Any], BoolArray | bool]]:
    labels = season.labels
    return {
        "bird": (Categorical(codes=labels.is_bird.astype(np.int32), values=[False, True]), False),
        "individual": (season.birds.individual, season.birds.is_corrected),
        "theme": (labels.theme, labels.is_theme_corrected),
        "species": (labels.species, labels.is_species_corrected),
        "site": (labels.site.map_values(lambda site: site.name), False),
    }


def _resolve_identifiers(
    season: SeasonResults, identifiers: Sequence[str], field: CorrectedField, value: str
) -> tuple[list[int], dict[str, list[str]]]:
    """Return the rows of the songs, and the names of the birds and of the themes."""
    known_names = {
        "bird": season.birds.individual.count_values(),
        "theme": season.labels.theme.count_values(),
    }
    qualified = [_split_kind(identifier) for identifier in identifiers]
    exact_rows = season.songs.find_id_rows(name for _, name in qualified).tolist()
    song_rows = []
    names: dict[str, list[str]] = {"bird": [], "theme": []}
    for (kinds, name), row in zip(qualified, exact_rows, strict=True):
        matches = [kind for kind in kinds if name in known_names.get(kind, ())]
        if len(matches) > 1 and field not in PREFERRED_KINDS:
            raise InputError(f"{name!r} is both a bird and a theme; write bird:{name} or theme:{name}")
        if matches:
            names[PREFERRED_KINDS[field] if len(matches) > 1 else matches[0]].append(name)
        elif row != MISSING and "song" in kinds:
            song_rows.append(row)
        elif not _is_done(season, name, field, value):
            prefix_row = _find_prefix_row(season, name) if "song" in kinds else MISSING
            if prefix_row == MISSING:
                raise InputError(_describe_unknown(season, name))
            song_rows.append(prefix_row)
    return song_rows, names


def _split_kind(identifier: str) -> tuple[Sequence[str], str]:
    kind, separator, name = identifier.partition(":")
    is_qualified = separator and kind in KINDS
    return [kind] if is_qualified else KINDS, normalize_name(name if is_qualified else identifier)


def _find_prefix_row(season: SeasonResults, prefix: str) -> int:
    if len(prefix) < MIN_PREFIX_LENGTH:
        return MISSING
    ids = season.songs.id
    spellings = {prefix.encode(), prefix.lower().encode()}
    rows = np.flatnonzero(np.any([np.strings.startswith(ids, spelling) for spelling in spellings], axis=0))
    if len(rows) > 1:
        examples = " and ".join(season.songs.get_ids(rows[:2]))
        raise InputError(f"{prefix!r} starts {len(rows)} song ids, such as {examples}; give more of the id")
    return int(rows[0]) if len(rows) else MISSING


def _list_corrections_of(season: SeasonResults, name: str) -> list[Correction]:
    return [
        correction
        for correction in season.corrections
        if name in (*correction.scope.birds, *correction.scope.sites)
        or any(theme.name == name for theme in correction.scope.themes)
    ]


def _is_done(season: SeasonResults, name: str, field: CorrectedField, value: str) -> bool:
    """Return whether `name` has gone because the same correction was made before."""
    return any(
        (entry.field, entry.value.name) == (field, value) for entry in _list_corrections_of(season, name)
    )


def _describe_unknown(season: SeasonResults, name: str) -> str:
    for correction in reversed(_list_corrections_of(season, name)):
        if correction.field is not CorrectedField.SPECIES:
            outcome = repr(correction.value.name) if correction.value.name else "not a bird"
            return f"correction {correction.number} made {name!r} {outcome}; undo it, or use the current name"
    summary = season.assignment.summary
    for label, bird in summary.aliases if summary else ():
        if format_bird_id(label, season.songs) == name:
            current = format_bird_id(bird, season.songs)
            return f"the census counts {name!r} as part of {current!r}; name that bird, or give song ids"
    qualified_names = [bird for bird in season.birds.individual.count_values() if bird.endswith(f"/{name}")]
    remedy = f"write its station too, like {qualified_names[0]}" if qualified_names else "see station census"
    return f"has no bird or song {name!r}, and no such theme; {remedy}"


def _create_theme_reference(season: SeasonResults, name: str) -> ThemeReference:
    """With its id, the reference follows a later renaming in the library."""
    theme_id = (
        season.theme_names.get_theme_id(name) if season.theme_names else season.labels.theme_ids.get(name)
    )
    is_current = name in season.labels.theme.count_values() and season.labels.theme_ids.get(name) == theme_id
    is_unused = theme_id not in season.labels.theme_ids.values()
    return ThemeReference(name, theme_id if is_current or is_unused else None)
