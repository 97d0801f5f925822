"""Which shell commands run without approval.

The kernel decides on approval with a JSON Schema, which cannot parse a command or look at the disk. So `NEEDS_APPROVAL`
is only a first filter, for commands that are clearly not read-only. The parser here checks every other command, and
`operands.py` checks its paths.
"""

import re

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

# Each program with its allowed options. No option writes, runs a program, names a file or follows a link.
# Git is not here, since even `git status` runs programs that a repository's files name.
_OPTIONS = {
    "cat": "-n",
    "echo": "-n",
    "grep": "-[EFHIchilnoqrsvwx]+|-[ABCm][0-9]*|--(?:include|exclude|exclude-dir)=(?:[a-zA-Z0-9_.]+|'[a-zA-Z0-9_.*]+')",
    "head": "-[cn][0-9]*|-[0-9]+",
    "ls": "-[1AFRSadhlrt]+",
    "pwd": "-P",
    "tail": "-[cn][0-9]*|-[0-9]+",
    "wc": "-[clmw]+",
}
PROGRAMS = tuple(_OPTIONS)
_OPERATORS = ("&&", "||", "|", ";")
_SPECIAL = r"""\x00-\x20'"\\$`*?\[\]{}()<>|&;~!#"""
_OPERAND = rf"""[^{_SPECIAL}/-][^{_SPECIAL}]*|'[^'/-][^']*'|"[^"$`\\/-][^"$`\\]*\""""
_COMMAND = "|".join(f"{name}(?: +(?:{options}|{_OPERAND}))*" for name, options in _OPTIONS.items())
_PLAIN_LOOKING = rf"^ *(?:(?:{_COMMAND}) *(?:(?:&&|\|\|?|;) *|$))+$"
NEEDS_APPROVAL = {
    "not": {
        "properties": {
            "command": {"pattern": _PLAIN_LOOKING, "not": {"pattern": r"""(?:^|[ /'"])\.\.(?:$|[ /'"|&;])"""}},
            "ask_approval": {"const": False},
        }
    }
}

_BASH = Language(tree_sitter_bash.language())


class NotReadOnly(Exception):
    """The message is the reason, as a clause to include in a sentence."""


Words = list[str]
"""A program and its arguments."""


def parse_read_only(command: str) -> list[Words | str]:
    """Returns the commands and the operators between them. No path is checked yet."""
    tree = Parser(_BASH).parse(command.encode()).root_node
    if tree.has_error:
        raise NotReadOnly("it does not parse")
    try:
        pieces = _pieces(tree)
    except RecursionError:
        raise NotReadOnly("it is too long") from None
    # The grammar skips an escaped space or line break, where bash would join two words.
    if sum("".join(piece).count("\\") for piece in pieces) != command.count("\\"):
        raise NotReadOnly("it has an escape")
    return pieces


def _pieces(node: Node) -> list[Words | str]:
    if node.type in _OPERATORS:
        return [node.type]
    if node.type == "program" and node.named_child_count != sum(each.type == ";" for each in node.children[:-1]) + 1:
        raise NotReadOnly("it is not one line of commands")
    if node.type in ("program", "list", "pipeline"):
        return [piece for child in node.children for piece in _pieces(child)]
    if node.type != "command":
        raise NotReadOnly("it is more than plain commands")
    program, *arguments = map(_literal, node.children)
    if program not in _OPTIONS:
        raise NotReadOnly(f"{program} is not on the read-only list")
    for option in (each for each in arguments if each.startswith("-")):
        name, equals, value = option.partition("=")
        if not re.fullmatch(_OPTIONS[program], f"{name}='{value}'" if equals else name):
            raise NotReadOnly(f"{option} is not on the read-only list for {program}")
    return [[program, *arguments]]


def _literal(node: Node) -> str:
    text = (node.text or b"").decode()
    if node.type in ("command_name", "concatenation"):
        return "".join(map(_literal, node.children))
    if node.type in ("word", "number") and not re.search(f"[{_SPECIAL}]", text):
        return text
    if node.type == "raw_string" or (node.type == "string" and not re.search(r"[$`\\]", text)):
        return text[1:-1]
    raise NotReadOnly(f"{text} is not a plain word")
