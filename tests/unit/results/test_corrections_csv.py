"""Reading corrections.csv."""

import pytest

from station.core.errors import InputError
from station.results.corrections_csv import read_corrections_csv


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_a_spreadsheet_saved_is_read(tmp_path, encoding):
    path = tmp_path / "corrections.csv"
    assert read_corrections_csv(path) == {}
    rows = ["Año 2027", "Notes;Bird;Song", '"seen;\r\nringed";Ñandú;a', "unsure;'=José;B", ";;c"]
    path.write_bytes("\r\n".join(rows).encode(encoding))
    assert read_corrections_csv(path) == {"a": "Ñandú", "b": "=José"}


def test_a_file_without_headings_is_rejected(tmp_path):
    path = tmp_path / "corrections.csv"
    path.write_text("a,blue\n")
    with pytest.raises(InputError, match="no line has the headings song and individual"):
        read_corrections_csv(path)
