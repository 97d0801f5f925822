"""The widgets in a transcript. Always pass text to Textual as `Content`: it parses a plain string as markup."""

import json
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from textual.content import Content
from textual.widgets import Markdown, Static

from agentkernel_cli.terminal import input_lines, one_line, readable

_REDRAW_SECONDS = 0.05
_FOLDED_LINES = 4
_FOLDED_WIDTH = 300
_MAX_UNFOLDED = 20_000


def plain(text: str, style: str = "") -> Content:
    return Content.assemble((readable(text).expandtabs(4), style))


class UserMessage(Static):
    """A message from the user."""

    def __init__(self, text: str) -> None:
        super().__init__(plain(text))


class Notice(Static):
    """A status or error message from the chat itself."""

    def __init__(self, text: str, *, is_error: bool = False) -> None:
        super().__init__(plain(text), classes="error" if is_error else "")


def _disable_links(state: StateCore) -> None:
    """Replaces each link with its text and URL, so that no URL is hidden and a click opens nothing."""
    for block in state.tokens:
        tokens: list[Token] = []
        address = ""
        for token in block.children or ():
            if token.type == "link_open":
                address = "" if token.markup == "autolink" else f" ({token.attrs['href']})"
            elif token.type == "link_close":
                tokens.append(Token("text", "", 0, content=address))
            elif token.type == "image":
                tokens.append(Token("text", "", 0, content=f"{token.content} ({token.attrs['src']})"))
            else:
                tokens.append(Token("hardbreak", "br", 0) if token.type == "softbreak" else token)
        for token in tokens:
            # An entity such as &#8238; is only decoded by the parser, so escape again.
            token.content = readable(token.content)
        block.children = tokens or block.children


def _parser() -> MarkdownIt:
    # Textual would drop HTML and reference definitions without a trace; with these rules off they stay as text.
    parser = MarkdownIt("gfm-like", {"html": False, "linkify": False}).disable("reference")
    parser.core.ruler.push("inert", _disable_links)
    return parser


class Answer(Markdown):
    """A model's answer. Pass the whole text, or `write` it in pieces after the widget is mounted."""

    def __init__(self, text: str = "") -> None:
        super().__init__(readable(text), parser_factory=_parser, open_links=False)
        self._undrawn = ""

    def write(self, text: str) -> None:
        if (text := readable(text)) and not self._undrawn:
            self.set_timer(_REDRAW_SECONDS, self._draw)
        self._undrawn += text

    async def _draw(self) -> None:
        text, self._undrawn = self._undrawn, ""
        await self.append(text)


class Foldable(Static):
    """Shows its first lines, and the rest after a click."""

    unfolded = False
    _is_stale = False

    def on_mount(self) -> None:
        self._draw()

    def on_click(self) -> None:
        self.unfold(not self.unfolded)

    def unfold(self, unfolded: bool) -> None:
        self.unfolded = unfolded
        self._draw()

    def changed(self) -> None:
        if self.is_mounted and not self._is_stale:
            self._is_stale = True
            self.set_timer(_REDRAW_SECONDS, self._draw)

    def _draw(self) -> None:
        self._is_stale = False
        self.set_class(not self.unfolded, "folded")
        self.update(Content("\n").join(self.parts()))

    def parts(self) -> list[Content]:
        raise NotImplementedError

    def excerpt(self, text: str, style: str) -> list[Content]:
        if not (text := text.strip("\n")):
            return []
        if self.unfolded:
            shown, more = text[:_MAX_UNFOLDED], len(text) - _MAX_UNFOLDED
            note = f"… {more:,} more characters, which the session keeps"
        else:
            lines = text.split("\n", _FOLDED_LINES)[:_FOLDED_LINES]
            shown, more = "\n".join(line[:_FOLDED_WIDTH] for line in lines), text.count("\n") + 1 - _FOLDED_LINES
            note = f"… {more:,} more line{'s' * (more > 1)}"
        return [plain(shown, style), *([plain(note, "dim italic")] if more > 0 else [])]


class Thought(Foldable):
    def __init__(self, text: str = "") -> None:
        super().__init__()
        self._text = text

    def write(self, text: str) -> None:
        self._text += text
        self.changed()

    def parts(self) -> list[Content]:
        if self.unfolded:
            return [plain("Thinking", "bold"), *self.excerpt(self._text, "italic")]
        # Show the newest line, so that the user sees progress during long thinking.
        line = self._text.rstrip().rpartition("\n")[2]
        room = max(self.app.size.width - 20, 20)
        return [plain("Thinking  ", "bold") + plain(line if len(line) <= room else f"…{line[-room:]}", "italic")]


_STATES = {
    "preparing": "dim",
    "needs approval": "$text-warning",
    "running": "$text-primary",
    "waiting": "$text-warning",
    "done": "$text-success",
    "failed": "$text-error",
    "not run": "$text-warning",
    "outcome unknown": "$text-error",
}


class ToolCard(Foldable):
    def __init__(self, tool_name: str) -> None:
        super().__init__()
        self.tool_name = tool_name
        self.state = "preparing"
        self._input: dict[str, Any] | None = None
        self._draft = ""
        self._output = ""

    def write(self, piece_of_input: str) -> None:
        self._draft += piece_of_input
        self.changed()

    def begin(self, tool_input: dict[str, Any], state: str = "running") -> None:
        self._input, self._draft, self.state = tool_input, "", state
        self.changed()

    def progress(self, value: object) -> None:
        self._output = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        self.changed()

    def settle(self, result: str, is_error: bool, code: str | None = None) -> None:
        self._output, self.state = result, code.replace("_", " ") if code else "failed" if is_error else "done"
        self.changed()

    def parts(self) -> list[Content]:
        colour = _STATES.get(self.state, "$text-error")
        head = Content.assemble(("● ", colour), (one_line(self.tool_name), "bold"), (f"  {self.state}", colour))
        given = [self._draft] if self._input is None else input_lines(self._input)
        output = self.excerpt(self._output, "dim")
        if self.unfolded:
            return [head, *self.excerpt("\n".join(given), ""), *output]
        return [head + plain("  " + "  ".join(map(one_line, given[:_FOLDED_WIDTH]))[:_FOLDED_WIDTH]), *output]
