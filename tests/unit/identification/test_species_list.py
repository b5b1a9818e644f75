"""A study's species list, as users type or save it."""

import pytest

from station.core.errors import InputError
from station.identification.species_list import parse_labels, read_species_list

LABELS = parse_labels(
    "Turdus merula_Eurasian Blackbird\nParus major_Great Tit\nVireo huttoni_Hutton's Vireo\n"
)


def read_text(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "species.txt"
    path.write_text(text, encoding)
    return read_species_list(path, LABELS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "Turdus merula_Eurasian Blackbird\nVireo huttoni_Hutton's Vireo\n",
        "Turdus merula_Amsel\nVireo huttoni_Huttonvireo\n",
        "# Spring survey\r\n\r\n TURDUS  MERULA \r\n\r\nhutton’s vireo",
        'Turdus_merula,,\n,,\n"Vireo huttoni",,\n',
        "Meadow\n\nCount;Scientific name;Common name\n3;Turdus merula;Amsel\n;;\n1;;Hutton's Vireo\n",
        "Species\nEurasian Blackbird\nVireo huttoni\n",
    ],
)
def test_every_spelling_gives_the_same_species(tmp_path, text, encoding):
    assert read_text(tmp_path, text, encoding) == [0, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Parus major\nTurdus merulla\n", "line 2: .* 'Turdus merulla'; did you mean 'Turdus merula'"),
        ("species\nDodo\n", "line 2: .* 'Dodo'; use a name from its labels"),
        ("\n# nothing yet\n", "lists no species"),
        ("Parus major, Turdus merula\n", "line 1: names several species"),
    ],
)
def test_a_list_that_cannot_be_used_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text)
