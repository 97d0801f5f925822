"""Unusual docstrings. `test_tools.py` covers the ordinary form of each style."""

import pytest

from agentkernel_client._tools.docstrings import parse_docstring

CITY = {"city": "The place."}


@pytest.mark.parametrize(
    ("docstring", "description", "parameters"),
    [
        ("", "", {}),
        ("Args:\n    city: The place.", "", CITY),
        ("Do it.\n\nArgs:\ncity: The place.", "Do it.", CITY),
        ("Do it.\n\nKeyword Args:\n\tcity (str): The\n\t\tplace.", "Do it.", CITY),
        ("Do it.\n\nArgs:\n  city: The\n\n    place.", "Do it.", CITY),
        ("Do it.\n\nArgs:\n  city: The place.\n\nReturns:\n  A: b.", "Do it.\n\nReturns:\n  A: b.", CITY),
        (
            "Do it.\n\nParameters\n---\ncity : str\n  The place.\n\nNotes\n---\nSlow.",
            "Do it.\n\nNotes\n---\nSlow.",
            CITY,
        ),
        ("Do it.\n\n:param dict[str, int] city: The place.\n\nMore.\n:raises A B: Never.", "Do it.", CITY),
        ("Do it.\n:class:`City` is used.\n\n:param city: The place.", "Do it.\n:class:`City` is used.", CITY),
        ("Note: slow.\n:) Args: none", "Note: slow.\n:) Args: none", {}),
    ],
)
def test_parameters_are_taken_out_and_other_sections_stay_as_written(docstring, description, parameters):
    assert parse_docstring(docstring) == (description, parameters)


@pytest.mark.parametrize("entry", ["city - The place.", "city (:obj:`str`): The place."])
def test_an_args_section_that_cannot_be_parsed_stays_in_the_description(entry):
    docstring = f"Do it.\n\nArgs:\n    {entry}"
    description, parameters = parse_docstring(docstring)
    assert description == docstring
    assert "city" not in parameters
