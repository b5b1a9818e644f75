"""Find the learned themes that the census treats as one."""

from station.config.schema import Config
from station.identification.library import EntryStatus, Library


def find_theme_aliases(library: Library | None, config: Config) -> dict[str, str]:
    """Return a common name for learned themes that match each other. Enrolled themes are never joined."""
    # Imported here, so that a correction does not wait for them.
    from station.identification.identifier import SongIdentifier
    from station.identification.theme_matcher import THEME_MATCHER_PARAMETERS

    matcher = SongIdentifier(config, library).theme_matcher if library else None
    if not (library and matcher):
        return {}
    learned = [
        entry
        for entry in library.list_entries()
        if entry.kind == "theme" and entry.status != EntryStatus.ENROLLED
    ]
    aliases: dict[str, str] = {}
    for theme, duplicate, _ in matcher.find_near_duplicates(
        learned, THEME_MATCHER_PARAMETERS.match_threshold
    ):
        old_alias = aliases.setdefault(theme.name, theme.name)
        new_alias = aliases.get(duplicate.name, duplicate.name)
        aliases = {name: new_alias if alias == old_alias else alias for name, alias in aliases.items()}
    return aliases
