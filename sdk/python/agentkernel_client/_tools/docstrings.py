"""Reads the descriptions of a function and its parameters from a Google, NumPy or Sphinx docstring.

`docstring_parser` reads the parameters. The docstring is split into sections here, because that library drops or
reformats the other sections, and the model should see them as written.
"""

import itertools
import textwrap
from collections.abc import Iterator

import docstring_parser
from docstring_parser import DocstringStyle, ParseError

_PARAMETER_TITLES = {"Args", "Arguments", "Parameters", "Params", "Keyword Args", "Keyword Arguments"}
_OTHER_TITLES = {"Return", "Returns", "Yield", "Yields", "Raises", "Example", "Examples", "Note", "Notes"}
_TITLES = _PARAMETER_TITLES | _OTHER_TITLES


def parse_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """Returns the function's description, and each parameter's description by name.

    An `Args:` section that cannot be parsed stays in the function's description, so that the model still sees it.
    """
    description: list[str] = []
    parameters: dict[str, str] = {}
    for style, lines in _sections(docstring.split("\n")):
        if style is None:
            description += lines
            continue
        parsed = _parse_parameters(style, lines)
        parameters |= parsed
        # The library rejects a Google entry that has no colon, and misreads the name if the type has a colon.
        if style == DocstringStyle.GOOGLE and (not parsed or any("(" in name for name in parsed)):
            description += lines
    return "\n".join(description).strip(), {name: text for name, text in parameters.items() if text}


def _sections(lines: list[str]) -> Iterator[tuple[DocstringStyle | None, list[str]]]:
    """Yields each section's style and lines. The style is `None` unless the section describes parameters."""
    headings = {index: found for index in range(len(lines)) if (found := _heading(*lines[index : index + 2]))}
    yield None, lines[: min(headings, default=len(lines))]
    for start, end in itertools.pairwise([*headings, len(lines)]):
        style, title = headings[start]
        if title in _PARAMETER_TITLES or title == "param":
            yield style, lines[start:end]
        elif style != DocstringStyle.REST:
            yield None, lines[start:end]


def _heading(line: str, next_line: str = "") -> tuple[DocstringStyle, str] | None:
    """Returns the style and title of the section that starts at `line`. Each Sphinx field counts as a section."""
    line = line.rstrip()
    if line.endswith(":") and line[:-1] in _TITLES:
        return DocstringStyle.GOOGLE, line[:-1]
    if line in _TITLES and next_line.startswith("---") and not next_line.rstrip().strip("-"):
        return DocstringStyle.NUMPYDOC, line
    if line.startswith(":") and line[1:2].isalnum() and ":" in line[1:]:
        _, field, text = line.split(":", 2)
        # A role such as :class:`Path` is ordinary text.
        if not text.startswith("`"):
            return DocstringStyle.REST, field.split()[0]
    return None


def _parse_parameters(style: DocstringStyle, lines: list[str]) -> dict[str, str]:
    # The library is strict. It needs its own titles, an underline of the exact length, indented Google entries, and
    # no spaces in a Sphinx type.
    if style == DocstringStyle.GOOGLE:
        text = "Args:\n" + _indented("\n".join(lines[1:]).strip("\n"))
    elif style == DocstringStyle.NUMPYDOC:
        text = "\n".join(["Parameters", "----------", *lines[2:]])
    else:
        _, field, first_line = lines[0].split(":", 2)
        continuation = itertools.takewhile(lambda line: line.startswith((" ", "\t")), lines[1:])
        text = " ".join([f":param {field.split()[-1]}:{first_line}", *continuation])
    try:
        # The newline stops the library from treating the heading as a summary line and dedenting the rest.
        parsed = docstring_parser.parse("\n" + text, style)
    except ParseError:
        return {}
    return {each.arg_name: " ".join((each.description or "").split()) for each in parsed.params}


def _indented(text: str) -> str:
    return text if text.startswith((" ", "\t")) else textwrap.indent(text, "    ")
