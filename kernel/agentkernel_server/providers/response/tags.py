"""Finds tagged parts of streamed text, whose tags may be split between deltas."""

import re
from collections.abc import Callable

from agentkernel_server.providers.request.prompted_tools import CALL_CLOSE, CALL_OPEN

Emit = Callable[[str], None]

_THINK_OPEN, _THINK_CLOSE = "<think>", "</think>"
_SENTENCE_ENDS = (".", "!", "?", "。", "！", "？")
_JSON_MARKS = re.compile(r'\\.?|"|<', re.DOTALL)


def _split_before_part_of(tag: str, text: str) -> tuple[str, str]:
    start = text.rfind("<", -len(tag))
    return (text[:start], text[start:]) if start >= 0 and tag.startswith(text[start:]) else (text, "")


def split_unopened(text: str) -> tuple[str, str] | None:
    """Returns the thinking and the answer of a reply that has only a closing tag, since its prompt had the opening one.

    Returns None if the text merely mentions the tag: in a sentence, in code or JSON, or beside an opening tag.
    """
    before, tag, after = text.partition(_THINK_CLOSE)
    thought = before.strip()
    if not tag or _THINK_OPEN in before or CALL_OPEN in before or before.count("```") % 2:
        return None
    if thought.startswith(("{", '["', "[{")) or thought.endswith(":"):
        return None
    has_own_line = (not thought or before.endswith("\n")) and after[:1] in ("\n", "\r", "")
    last_line = before.rpartition("\n")[2]
    is_quoted = last_line.count("`") % 2 or last_line.count('"') % 2 or last_line.count("“") > last_line.count("”")
    ends_sentence = before.rstrip('"”)').endswith(_SENTENCE_ENDS)
    ends_paragraph = before[-1:].isalnum() and after.startswith("\n\n")
    return (thought, after.lstrip()) if has_own_line or (not is_quoted and (ends_sentence or ends_paragraph)) else None


class ThinkTags:
    """Only a `<think>` that opens the reply counts, so that prose about the tag survives."""

    def __init__(self, text: Emit, thinking: Emit) -> None:
        self._text, self._thinking = text, thinking
        self.expects_unopened = False
        """Whether a reply with no opening tag is taken to start as thinking."""
        self._held = ""
        self._inside = False
        self.guessed: list[str] = []
        """All deltas of a reply that was taken to start as thinking."""
        self.feed: Emit = self._at_start
        """The handler for the current state. It becomes `text` itself once no more thinking can follow."""
        self._state: Emit = self._at_start

    def close(self) -> None:
        held, self._held = self._held, ""
        (self._thinking if self._inside else self._text)(held)

    def discard(self) -> None:
        """Breaks the reference cycles with its own methods."""
        del self.feed, self._state

    def _enter(self, state: Emit) -> None:
        self._state = state
        if not self.guessed:
            self.feed = state

    def _record(self, delta: str) -> None:
        self.guessed.append(delta)
        self._state(delta)

    def _at_start(self, delta: str) -> None:
        text, self._held = self._held + delta, ""
        start = text.lstrip()
        if start.startswith(_THINK_OPEN):
            self._inside = True
            self._enter(self._within)
            self._within(start[len(_THINK_OPEN) :])
        elif _THINK_OPEN.startswith(start) and len(text) < 1024:
            self._held = text
        elif self.expects_unopened:
            self._inside, self._state, self.feed = True, self._within, self._record
            self._record(text)
        else:
            self._enter(self._text)
            self._text(text)

    def _within(self, delta: str) -> None:
        thought, closed, rest = (self._held + delta).partition(_THINK_CLOSE)
        thought, self._held = (thought, "") if closed else _split_before_part_of(_THINK_CLOSE, thought)
        self._thinking(thought)
        if closed:
            self._inside = False
            self._enter(self._after)
            self._after(rest)

    def _after(self, delta: str) -> None:
        if delta := delta.lstrip():
            self._enter(self._text)
            self._text(delta)


class CallTags:
    """Passes on the text around `<tool_call>` tags, and passes each call's body in one piece."""

    def __init__(self, text: Emit, call: Emit) -> None:
        self._text, self._call = text, call
        self._held = ""
        self._body: list[str] | None = None
        self._in_string = False
        self._after_call = False

    def feed(self, delta: str) -> None:
        text, self._held = self._held + delta, ""
        while text:
            text = self._outside(text) if self._body is None else self._inside(text, self._body)

    def close(self) -> None:
        held, self._held = self._held, ""
        if self._body is None:
            self._text(held)
        else:
            # A model may stop short of the closing tag; a stray quote may have hidden it.
            body, self._body = "".join(self._body), None
            self._call(body.rstrip().removesuffix(CALL_CLOSE))

    def _outside(self, text: str) -> str:
        if self._after_call:
            text = text.lstrip()
            self._after_call = not text
        before, opened, rest = text.partition(CALL_OPEN)
        if opened:
            self._body, self._in_string = [], False
        else:
            before, self._held = _split_before_part_of(CALL_OPEN, before)
        self._text(before)
        return rest

    def _inside(self, text: str, body: list[str]) -> str:
        """A closing tag inside a JSON string is part of the arguments."""
        for mark in _JSON_MARKS.finditer(text):
            at = mark.start()
            if mark[0] == '"':
                self._in_string = not self._in_string
            elif mark[0] == "\\" or (not self._in_string and CALL_CLOSE.startswith(text[at : at + len(CALL_CLOSE)])):
                body.append(text[:at])
                if not text.startswith(CALL_CLOSE, at):
                    self._held = text[at:]
                    return ""
                self._body, self._after_call = None, True
                self._call("".join(body))
                return text[at + len(CALL_CLOSE) :]
        body.append(text)
        return ""
