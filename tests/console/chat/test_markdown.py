"""The console's Markdown is held to markdown-it, in its Python port."""

import json
import random
import re

import pytest
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

pytestmark = pytest.mark.timeout(300)  # Chromium is slow to start on a busy machine.

EXAMPLES = [
    "| a | b |\n|---|--:|\n| x \\| y | `p \\| q` |\n| short |\n| 1 | 2 | 3 |",
    "Prices:\nitem | cost\n:-: | ---\ntea | **2**\n\nAfter.",
    "1. one\n1. two\n1. three\n\n7) seven\n8) eight",
    "1. Run:\n\n   ```sh\n   make\n   \tindented\n   ```\n2. Then\n   - nested\n     more\n\t- by a tab\n3. End",
    "***both***, _italic_, __bold__, ~~strike~~, snake_case_name, 2 * 3 * 4, *a**b**c*, **a *b* c**, ~5 or ~6",
    "[Rust](https://en.wikipedia.org/wiki/Rust_(language)) ([b](http://b.example 'title')) <https://c.example/a_b_>",
    "[a](javascript:alert(1)) [b](/main.js) ![c](https://c.example/c.png) <b>d</b> <img src=x onerror=alert(1)>",
    "# One #\n## Two\nThree\n===\nFour\n---\n#hashtag\n\n***\n- - -",
    "> quoted\nlazy\n> > deeper\n>\n> - item\n\n    indented code\n\n    more\n\ntext",
    "````md\n```py\nx\n```\n````\n~~~\n*a*\n~~~\n```js\nnot closed",
    "\\*a\\* &amp; &lt;b&gt; &#65;&#x42; &unknown; AT&T ``a ` b`` C:\\Users\\me a\\\nb",
    "&copy; &rarr; &hellip; a<br>b! [https://a.example](https://b.example) `https://c.example` ![d](/d.png)",
    "**粗体**文字 **😀**a *é*",
]
PREFIXES = ["", "", "", "- ", "* ", "1. ", "2. ", "  ", "   ", "  - ", "   1. ", "> ", "# ", "- > "]
LINES = ["", "", "```", "```py", "~~~", "***", "==="]
TABLE = "a | b\n--|--\nc | d \\| e"
WORDS = ["a", "b ", " c", " ", ".", "*", "**", "_", "__", " ~~d", "e~~", "`f*`", "\\*", "(", ")", "&amp;", "[g].", "é"]
WORDS += ["[*h* i](https://x.example/a_(b))", "<https://y.example>"]

# Both sides become nested lists of a tag, its attribute and its children.
READ_PAGE = """async (texts) => {
  const { drawMarkdown } = await import("/web_console/lib/markdown/render.js");
  const children = (node) => [...node.childNodes].map(read);
  function read(node) {
    const tag = node.localName;
    if (!tag) return node.data;
    if (tag === "div") return read(node.firstChild);
    if (tag === "figure") return ["pre", node.querySelector(".grow").textContent, [node.lastChild.textContent]];
    return [tag, node.getAttribute("href") ?? node.getAttribute("start") ?? node.style.textAlign, children(node)];
  }
  return texts.map((text) => {
    const parent = drawMarkdown(document.createElement("div"), text);
    parent.normalize();
    return children(parent);
  });
}"""


def reference_parser():
    """With the console's own rules: no HTML, and links only to the web."""
    parser = MarkdownIt("js-default").disable("reference")
    parser.validateLink = lambda url: bool(re.match("https?://", url))
    parser.normalizeLink = parser.normalizeLinkText = lambda url: url
    return parser


def children_of(parent):
    children = []
    for node in parent.children:
        for child in read(node):
            if isinstance(child, str) and children and isinstance(children[-1], str):
                children[-1] += child
            elif child:
                children.append(child)
    return children


def read(node):
    match node.type:
        case "inline" | "thead" | "tbody":
            return children_of(node)
        case "text":
            return [node.content]
        case "softbreak" | "hardbreak":
            return ["\n"]
        case "image":
            return [["a", node.attrs["src"], children_of(node)]]
        case "code_inline":
            return [["code", "", [node.content]]]
        case "fence" | "code_block":
            return [["pre", (node.info.split() or ["code"])[0], [node.content.removesuffix("\n")]]]
        case "heading":
            return [[f"h{min(int(node.tag[1]) + 2, 6)}", "", children_of(node)]]
        case "ordered_list":
            return [["ol", str(node.attrs.get("start", 1)), children_of(node)]]
        case "th" | "td":
            return [[node.tag, node.attrs.get("style", "left").removeprefix("text-align:"), children_of(node)]]
    return [[node.tag, node.attrs.get("href", ""), children_of(node)]]


def generated(chance):
    def line():
        if chance.random() < 0.05:
            return TABLE
        words = "".join(chance.choices(WORDS, k=chance.randint(1, 8))).strip()
        return chance.choice(PREFIXES) + (chance.choice(LINES) if chance.random() < 0.3 else f"x {words}")

    return "\n".join(line().rstrip() for _ in range(chance.randint(1, 6))) + "\n"


async def test_markdown_is_drawn_as_markdown_it_parses_it_and_code_is_coloured(ui):
    chance, parser = random.Random(0), reference_parser()
    texts = EXAMPLES + [generated(chance) for _ in range(500)]
    drawn = await ui.page.evaluate(f"async (texts) => JSON.stringify(await ({READ_PAGE})(texts))", texts)
    for text, tree in zip(texts, json.loads(drawn), strict=True):
        assert tree == children_of(SyntaxTreeNode(parser.parse(text))), text

    draw = """async ([text, selector]) => {
      const { drawMarkdown } = await import("/web_console/lib/markdown/render.js");
      const found = drawMarkdown(document.createElement("div"), text).querySelectorAll(selector);
      return [...found].map((each) => [each.className, each.textContent]);
    }"""
    assert await ui.page.evaluate(draw, ["```python\nif x.pass: y = '#' * 2  # if\n```", "code span"]) == [
        ["code-keyword", "if"],
        ["code-string", "'#'"],
        ["code-literal", "2"],
        ["code-comment", "# if"],
    ]

    links = ["https://a.example/_b_/c_(d)", "http://e.example?f=1&g", "https://h.example", "https://i.example/p.png"]
    text = "See {}. (Or {}), **{}**, not https://. ![]({})".format(*links)
    assert await ui.page.evaluate(draw, [text, "a, img"]) == [["", link] for link in links]
    tasks = "- [ ] a\n- [x] b\n- [y] c"
    assert await ui.page.evaluate(draw, [tasks, "li:has(input)"]) == [["task", "a"], ["task", "b"]]
    assert await ui.page.evaluate(draw, [tasks, "li:has(:checked)"]) == [["task", "b"]]
    assert await ui.page.evaluate(draw, ["| a |\n|---|\n| b<br>c<br />d |", "td:has(br + br)"]) == [["", "bcd"]]

    # Without limits on nesting, these overflow the stack.
    for deep in ["> " * 20_000 + "a", "- " * 20_000 + "a", "*a " * 10_000 + "b* " * 10_000, "[a](" * 10_000]:
        assert await ui.page.evaluate(draw, [f"{deep}\n\n---", "hr"]) == [["", ""]]
