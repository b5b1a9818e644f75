"""BirdNET's labels, and a study's species list, which selects among them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from station.core.errors import InputError
from station.core.tables import SEPARATORS, parse_table, read_lines

COLUMNS = {
    "scientific": ("scientificname", "sciname", "latinname", "species"),
    "common": ("commonname", "comname", "englishname", "name"),
}
MAX_QUOTED_LENGTH = 80


@dataclass(frozen=True, kw_only=True, slots=True)
class SpeciesLabel:
    """One of BirdNET's classes."""

    scientific_name: str
    common_name: str

    @property
    def is_noise(self) -> bool:
        """Whether it is a class such as Engine or Human vocal, whose two names are equal."""
        return self.scientific_name == self.common_name


def parse_labels(text: str) -> list[SpeciesLabel]:
    """Parse lines such as "Turdus merula_Eurasian Blackbird"."""
    name_pairs = (line.partition("_")[::2] for line in text.splitlines())
    return [SpeciesLabel(scientific_name=scientific, common_name=common) for scientific, common in name_pairs]


def normalize_species_name(name: str) -> str:
    """Return a key that ignores letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def read_species_list(path: Path, labels: Sequence[SpeciesLabel]) -> list[int]:
    """Return the index in `labels` of each species in a list or table, by its scientific or common name."""
    indices_by_key = {
        normalize_species_name(name): index
        for index, label in enumerate(labels)
        for name in (label.scientific_name, label.common_name, label.scientific_name + label.common_name)
    }
    indices: list[int] = []
    for location, names in _read_names(path):
        keys = list(map(normalize_species_name, names))
        row_indices = {indices_by_key[key] for key in keys if key in indices_by_key}
        if len(row_indices) > 1:
            raise InputError(f"{location}: names several species; write one on each line")
        if row_indices:
            indices.extend(row_indices)
        elif any(keys):
            name = next(name for name in names if normalize_species_name(name)).strip()[:MAX_QUOTED_LENGTH]
            raise InputError(
                f"{location}: BirdNET 2.4 has no species {name!r}; {_suggest_name(name, labels)}"
            )
    if not indices:
        raise InputError(f"{path}: lists no species; write one scientific or common name on each line")
    return indices


def _read_names(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each row's location, and the cells that may name its species."""
    lines = read_lines(path)
    table = parse_table(path, lines, COLUMNS, ["scientific"], ["common"])
    if table:
        for row in table.rows:
            yield row.location, [row.get_text(column) for column in COLUMNS]
        return
    for number, line in enumerate(lines, 1):
        if not line.startswith("#"):
            yield f"{path}, line {number}", [*re.split(f"[{SEPARATORS}]", line), line.partition("_")[0]]


def _suggest_name(name: str, labels: Sequence[SpeciesLabel]) -> str:
    names = [text for label in labels for text in (label.scientific_name, label.common_name)]
    suggestions = get_close_matches(name, names, n=1, cutoff=0.75)
    return (
        f"did you mean {suggestions[0]!r}?"
        if suggestions
        else "use a name from its labels, or remove the line"
    )
