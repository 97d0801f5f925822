"""A function's description and its parameters', from a docstring in Google's, NumPy's or Sphinx's style."""

import re

_PARAMETERS = r"Args|Arguments|Parameters|Params|Keyword Args|Keyword Arguments"
_SECTION = re.compile(
    rf"^({_PARAMETERS}|Returns?|Yields?|Raises|Examples?|Notes?)(?::[ \t]*$|[ \t]*\n-{{3,}}[ \t]*$)", re.MULTILINE
)
_SPHINX_FIELD = re.compile(r"^:\w+[^:\n]*:", re.MULTILINE)
_SPHINX_PARAMETER = re.compile(r"^:param (?:[^:\n]* )?(\w+):(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_GOOGLE_ENTRY = re.compile(r"^([ \t]*)(\w+)(?: \(.*?\))?:(.*(?:\n\1[ \t]+.*)*)", re.MULTILINE)
_NUMPY_ENTRY = re.compile(r"^(\w+)(?: ?:.*)?((?:\n[ \t]+.*)+)", re.MULTILINE)


def parse(docstring: str) -> tuple[str, dict[str, str]]:
    """The description keeps every section but the parameters', since the model may need them."""
    found = dict(_SPHINX_PARAMETER.findall(docstring))
    text = _SPHINX_FIELD.split(docstring)[0]
    headings = list(_SECTION.finditer(text))
    kept = [text[: headings[0].start()] if headings else text]
    for heading, following in zip(headings, [*headings[1:], None], strict=False):
        end = following.start() if following else len(text)
        body = text[heading.end() : end]
        if not re.fullmatch(_PARAMETERS, heading[1]):
            kept.append(text[heading.start() : end])
        elif "\n" in heading[0]:
            found |= dict(_NUMPY_ENTRY.findall(body))
        else:
            found |= {name: words for _, name, words in _GOOGLE_ENTRY.findall(body)}
    return "".join(kept).strip(), {name: " ".join(words.split()) for name, words in found.items()}
