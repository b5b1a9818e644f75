"""Find the theme that a stored song's name stood for, after themes were renamed, merged or removed."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

LEARNED_NAME_PATTERN = re.compile(r"theme-([0-9]{1,15})")


class ThemeReference(NamedTuple):
    """A theme as an event names it. Without an id, the library's revision tells which theme had the name."""

    name: str
    id: str | None = None
    library_revision: int | None = None


@dataclass(frozen=True, kw_only=True)
class FormerName:
    """A name that a theme had until a revision of the library."""

    name: str
    theme_id: str | None  # None if it is not known
    last_revision: int
    successor_id: str | None  # itself if it was renamed, another theme if merged, None if removed


class ThemeNames:
    """The current and former names of a library's themes."""

    def __init__(self, names_by_id: Mapping[str, str], former_names: Iterable[FormerName] = ()) -> None:
        """`former_names` are in the order of their revisions."""
        self._names_by_id = names_by_id
        self._ids_by_name = {name: theme_id for theme_id, name in names_by_id.items()}
        self._history_by_name: dict[str, list[FormerName]] = {}
        self._last_by_id: dict[str, FormerName] = {}
        for former in former_names:
            self._history_by_name.setdefault(former.name, []).append(former)
            if former.theme_id:
                self._last_by_id[former.theme_id] = former

    def get_theme_id(self, name: str) -> str | None:
        """Return the id of the theme that has `name` now."""
        return self._ids_by_name.get(name)

    def has_theme_id(self, theme_id: str) -> bool:
        """Return whether the library has or had a theme."""
        return theme_id in self._names_by_id or theme_id in self._last_by_id

    def resolve_theme(self, reference: ThemeReference) -> ThemeReference:
        """Return the theme's current name and id. One that the library never had is returned as it is."""
        if reference.id and reference.id in self._names_by_id:
            return ThemeReference(self._names_by_id[reference.id], reference.id)
        former = self._last_by_id.get(reference.id or "") or self._find_former_name(reference)
        if former is None:
            theme_id = self._ids_by_name.get(reference.name)
            return ThemeReference(reference.name, theme_id) if theme_id else reference
        while former.successor_id in self._last_by_id and former.successor_id not in self._names_by_id:
            successor = self._last_by_id[former.successor_id]
            if successor is former:
                break
            former = successor
        if former.successor_id and former.successor_id in self._names_by_id:
            return ThemeReference(self._names_by_id[former.successor_id], former.successor_id)
        is_reused = former.name in self._ids_by_name or self._history_by_name[former.name][-1] is not former
        suffix = f" (removed in revision {former.last_revision + 1})" if is_reused else ""
        return ThemeReference(former.name + suffix, former.theme_id or reference.id)

    def _find_former_name(self, reference: ThemeReference) -> FormerName | None:
        history = self._history_by_name.get(reference.name, [])
        for former in history:
            if reference.library_revision is not None and reference.library_revision <= former.last_revision:
                return former
        if reference.name not in self._ids_by_name:
            return history[-1] if history else None
        # An id that is not in the history is that of an expired theme, or of another library.
        expired = (former for former in history if not (former.theme_id or former.successor_id))
        return next(expired, None) if reference.id else None
