"""Read corrections.csv, in which users may assign songs to named individuals."""

from pathlib import Path

from station.core.errors import InputError
from station.core.tables import parse_table, read_lines
from station.identification.library import normalize_name

COLUMNS = {"song": ("song", "songid", "id"), "individual": ("individual", "bird")}


def read_corrections_csv(path: Path) -> dict[str, str]:
    """Return the individual of each listed song, by lower-case song id."""
    if not path.exists():
        return {}
    table = parse_table(path, read_lines(path), COLUMNS, list(COLUMNS))
    if table is None:
        raise InputError(f"{path}: no line has the headings song and individual; add them above the rows")
    return {
        row.get_text("song").lower(): normalize_name(row.get_text("individual").removeprefix("'"))
        for row in table.rows
        if row.get_text("individual")
    }
