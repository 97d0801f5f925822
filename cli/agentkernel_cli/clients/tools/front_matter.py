"""Reads the front matter of a SKILL.md as people write it, which is often not valid YAML."""

import re
import textwrap

import yaml

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"""^["']?([\w-]+)["']?[ \t]*:(?!//)""", re.MULTILINE)
_COMMENT_LINE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
# The lines after `key: >` or `key: |` are that key's text.
_BLOCK_TEXT = re.compile(r"^([\w-]+:[ \t]*[|>].*\n)\n*( +)\S.*\n(?:\2.*\n|\n)*", re.MULTILINE)
# A guard is found in the text, so that no mistake elsewhere in the front matter can hide it. Any value but a clear
# "no" counts.
_GUARD = re.compile(
    r"""
    (?:^|[{,]) [ \t"'-]*+ disable[-_ ]?model[-_ ]?invocation ["']? [ \t]* [:=：] (?!\s*+ %(no)s)
    | ^disabled [ \t]* : (?!\s*+ %(no)s)
    | ^enabled [ \t]* : \s*+ %(no)s
    """.replace("%(no)s", r"""["']? (?:false|no|off|0) ["']? [ \t]* (?:[\#,}]|$)"""),
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def _split(text: str) -> tuple[str | None, str]:
    text = re.sub(r"\r\n?", "\n", text).lstrip("\ufeff")
    if found := _FRONT_MATTER.match(text):
        return textwrap.dedent(found[1].replace("\xa0", " ")), found[2].strip()
    return None, text


def is_kept_from_model(text: str) -> bool:
    head, body = _split(text)
    return bool(_GUARD.search(_COMMENT_LINE.sub("", body if head is None else _BLOCK_TEXT.sub(r"\1", head))))


def read_front_matter(text: str, *keys: str) -> tuple[dict[str, str], str]:
    """Returns the text of these keys, and the body. Other keys may hold anything. Raises `ValueError`."""
    head, body = _split(text)
    if head is None:
        raise ValueError("It must begin with name and description, between two lines of ---")
    _, *pieces = _KEY.split(head)
    written = {key.lower(): value for key, value in zip(pieces[::2], pieces[1::2], strict=True)}
    as_yaml = _yaml_texts(head)
    fields = {}
    for key in keys:
        if key in written:
            fields[key] = _value(key, written[key], as_yaml.get(key))
        elif key in as_yaml:
            fields[key] = as_yaml[key]
    return {key: " ".join(value.split()) for key, value in fields.items()}, body


def _value(key: str, written: str, as_yaml: str | None) -> str:
    plain = _COMMENT_LINE.sub("", f":{written}")[1:].strip()
    # People write "description: Use when: ..." and "C# and F #", which YAML would refuse or cut short.
    if not plain.startswith(("'", '"', "|", ">")):
        return re.sub(r"\s#.*", "", plain) if key == "name" else plain
    if (value := as_yaml or _yaml_texts(f"{key}: {written}").get(key)) is not None:
        return value
    if plain[0] in "|>":
        return plain.lstrip("|>+-")
    if plain.count(plain[0]) < 2:
        raise ValueError(f"Its front matter is not YAML (the quote that begins {key} is not closed)")
    return plain[1:-1] if plain[0] == plain[-1] else plain


def _yaml_texts(text: str) -> dict[str, str]:
    try:
        given = yaml.load(text, yaml.BaseLoader)  # This loader creates only strings, lists and dicts.
    except (yaml.YAMLError, RecursionError, ValueError):
        return {}
    return {key: value for key, value in given.items() if isinstance(value, str)} if isinstance(given, dict) else {}
