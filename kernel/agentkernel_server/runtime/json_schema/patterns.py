r"""Rewrites a regular expression from JavaScript, Python or Rust in the syntax that the validator's engine takes.

These languages disagree on whether `\w` and `\d` match more than ASCII, and a schema does not say which language it
came from. So each such class gets the meaning that accepts more, or with `widen` false the one that accepts less.
"""

import re
from typing import Literal

Classes = dict[Literal["w", "d"], str]
_ASCII: Classes = {"w": "0-9A-Za-z_", "d": "0-9"}
UNICODE: Classes = {"w": r"\p{L}\p{M}\p{N}\p{Pc}", "d": r"\p{Nd}"}
BEYOND_ASCII: Classes = {"w": r"0-9A-Za-z_\x{80}-\x{10FFFF}", "d": r"0-9\x{80}-\x{10FFFF}"}
"""For a pattern that would be too large to compile with the Unicode classes, such as `\\w{1,500}`."""

_POSIX = {
    "[:alpha:]": "A-Za-z",
    "[:alnum:]": "0-9A-Za-z",
    "[:digit:]": "0-9",
    "[:xdigit:]": "0-9A-Fa-f",
    "[:lower:]": "a-z",
    "[:upper:]": "A-Z",
    "[:word:]": "0-9A-Za-z_",
    "[:space:]": r"\x09-\x0d ",
    "[:blank:]": r"\x09 ",
    "[:punct:]": r"!-/:-@\x5b-`\x7b-\x7e",
    "[:graph:]": r"!-\x7e",
    "[:print:]": r" -\x7e",
    "[:cntrl:]": r"\x00-\x1f\x7f",
    "[:ascii:]": r"\x00-\x7f",
}
_ESCAPE = r"\\[pP]\{[^}]*\}|\\[ux]\{\w+\}|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\x\w\w|\\c[A-Za-z]|\\.?"
_TOKEN = re.compile(
    rf"{_ESCAPE}|\[\^?\](?![^\[]*\])|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]|\(\?<?!|\{{\d*,\d*\}}|\{{\d+\}}|.", re.DOTALL
)
_CLASS_TOKEN = re.compile(rf"{_ESCAPE}|\[:\w+:\]|.", re.DOTALL)
_SET = re.compile(r"\\[wWdDsS]|\\[pP].*|\[:.*")
_ANY_BOUNDARY = r"(?:\b|(?<![{w}])(?=[{w}])|(?<=[{w}])(?![{w}]))".format(w=_ASCII["w"])
_HALF_OF_A_PAIR = re.compile(r"\\u[dD][89a-fA-F]\w\w")


def rewrite(pattern: str, classes: Classes, *, widen: bool) -> str:
    parts: list[str] = []
    widening, dot_matches_all = [widen], re.search(r"\(\?[imx]*s", pattern)
    for token in _TOKEN.findall(pattern):
        if token in ("(", "(?!", "(?<!"):
            widening.append(widening[-1] == (token == "("))
        elif token == ")" and len(widening) > 1:
            widening.pop()
        if token == "." and widening[-1] and not dot_matches_all:
            parts.append(r"[^\n]")  # JavaScript's dot also refuses a carriage return.
        else:
            parts.append(_rewrite_token(token, classes, widening[-1]))
    rewritten = "".join(parts)
    # JavaScript matches halves of surrogate pairs, which the engine's strings do not have. The tool checks this itself.
    if _HALF_OF_A_PAIR.search(rewritten):
        return "" if widen else r"[^\s\S]"
    return rewritten


def _rewrite_token(token: str, classes: Classes, widen: bool) -> str:
    if token in ("[^]", "[]"):
        return r"[\s\S]" if token == "[^]" else r"[^\s\S]"
    if token[0] == "[" and len(token) > 1:
        return _rewrite_class(token, classes, widen)
    if token in (r"\w", r"\W", r"\d", r"\D"):
        return f"[{'^' * token[1].isupper()}{_members(token, classes, widen)}]"
    if token == r"\b" and widen:
        return _ANY_BOUNDARY
    if token in ("{", "}", "]"):
        return "\\" + token
    if token.startswith("{,"):
        return "{0" + token[1:]
    return r"\z" if token == r"\Z" else _escape(token)


def _rewrite_class(token: str, classes: Classes, widen: bool) -> str:
    is_negated = token[1] == "^"
    items = _CLASS_TOKEN.findall(token[1 + is_negated : -1])
    parts: list[str] = []
    complements: list[str] = []
    range_end = -1
    for index, item in enumerate(items):
        if item == "-" and range_end + 1 < index < len(items) - 1:
            is_range = not (_SET.fullmatch(items[index - 1]) or _SET.fullmatch(items[index + 1]))
            range_end = index + 1 if is_range else range_end
            parts.append("-" if is_range else r"\-")
        elif item in (r"\w", r"\W", r"\d", r"\D"):
            (complements if item[1].isupper() else parts).append(_members(item, classes, widen != is_negated))
        elif item in _POSIX:
            parts.append(_POSIX[item])
        elif item in ("-", "[", "]", "&", "~", "^"):
            parts.append("\\" + item)
        else:
            parts.append(r"\x08" if item == r"\b" else _escape(item))
    if not complements:
        return f"[{'^' * is_negated}{''.join(parts)}]"
    # The validator takes no class inside a class.
    choices = "|".join([f"[^{each}]" for each in complements] + [f"[{''.join(parts)}]"] * bool(parts))
    return rf"(?:(?!{choices})[\s\S])" if is_negated else f"(?:{choices})"


def _members(shorthand: str, classes: Classes, widen: bool) -> str:
    """Returns the characters that the shorthand matches, or for one in upper case those that it does not."""
    return (classes if widen != shorthand[1].isupper() else _ASCII)["w" if shorthand[1] in "wW" else "d"]


def _escape(token: str) -> str:
    if re.fullmatch(r"(\\u[0-9a-fA-F]{4}){2}", token):
        return bytes.fromhex(token.replace("\\u", "")).decode("utf-16-be")
    if re.fullmatch(r"\\c[A-Za-z]", token):
        return rf"\x{{{ord(token[2]) % 32:x}}}"
    if token == r"\0":
        return r"\x00"
    # Any other character may be escaped in JavaScript, but `\<` means something else to the engine.
    if len(token) == 2 and token[0] == "\\" and not (token[1].isascii() and token[1].isalnum()):
        return rf"\x{{{ord(token[1]):x}}}"
    return token
