"""A pattern accepts whatever the language that it came from accepts."""

import json
import re
import shutil
import subprocess

import pytest
from pydantic_core import SchemaError, SchemaValidator, core_schema

from agentkernel_server.runtime.json_schema.compile import Compiled

PATTERNS = [
    *(r"^[\w-.]+$", r"^[\w ]+$", r"^\w{1,500}$", r"^[^\W\d]\w*$", r"^\d+$", r"^\D+$", r"^[^\w]+$", r"^\S+@\S+$"),
    *(r"^[a-z0-9\_\-\.]+$", r"^[\d-x]+$", r"^[+--]+$", r"^[[a]+$", r"^[a&&b]+$", r"^[^]+$", r"^a{,2}$", r"^{a}$"),
    *(r"^(?!\.)(?!.*\.\.)[\w.]+$", r"^(?<year>\d{4})$", r"^(?P<year>\d{4})\Z", r"^\/a\/$", r"^(a)\1$"),
    *(r"^[\u00e0-\u00ff]+$", r"^\uD83D\uDE00$", r"^\p{L}+$", r"^[^\0]+$"),
    *(r"\bcat\b", r"^\w+\b", r"^a\sb$", r"^a.b$", r"(?i)^cat$", r"^[a-z]+$", r"^[[:alpha:][:punct:]]+$"),
]
TEXTS = [
    *(
        "",
        "a",
        "aa",
        "a-b.c",
        "José Müller",
        "José",
        "日本",
        "x_1",
        "2026",
        "٢٠٢٦",
        "é",
        "😀",
        "a b",
        "a@b",
        "+,-",
        "[",
    ),
    *(
        "&",
        "{a}",
        "<a>",
        "/a/",
        ".a",
        "a..b",
        "1-x",
        "cat",
        "CAT",
        "écat",
        "a cat",
        "a\u00a0b",
        "a\u3000b",
        "a\rb",
        "!?",
    ),
]
IN_NODE = """
const [patterns, texts] = JSON.parse(process.argv[1]);
function matches(pattern, flags, text) {
  try { return new RegExp(pattern, flags).test(text); } catch { return false; }
}
// Without the flag u, JavaScript reads other languages' syntax as plain characters.
const isOwn = (pattern) => !/\\\\Z|\\{,|\\\\p|\\[:/.test(pattern);
const taken = (p) => texts.filter((t) => matches(p, "u", t) || (isOwn(p) && matches(p, "", t)));
console.log(JSON.stringify(patterns.map(taken)));
"""


def by_python(pattern):
    try:
        return {text for text in TEXTS if re.search(pattern, text)}
    except re.error:
        return set()


def by_pydantic(pattern):
    try:
        return set(filter(SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python, TEXTS))
    except SchemaError:
        return set()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_a_pattern_takes_what_javascript_python_or_pydantic_takes_and_no_other_ascii_text():
    by_node = json.loads(subprocess.check_output(["node", "-e", IN_NODE, json.dumps([PATTERNS, TEXTS])]))
    differences = {}
    for pattern, texts in zip(PATTERNS, by_node, strict=True):
        theirs = {*texts, *by_python(pattern), *by_pydantic(pattern)}
        ours = set(filter(Compiled({"pattern": pattern}).is_valid, TEXTS))
        if theirs - ours or any(text.isascii() for text in ours - theirs):
            differences[pattern] = sorted(theirs - ours), sorted(ours - theirs)
    assert not differences, str(differences)


def test_where_the_languages_disagree_outright_the_meaning_is_javascripts():
    assert Compiled({"pattern": r"^\<a\>$"}).is_valid("<a>")
    assert Compiled({"pattern": r"^[\uD800-\uDBFF][\uDC00-\uDFFF]$"}).is_valid("😀")
