"""Finds the media that a provider refused. Few providers say which it was, so this tries the likely ones in turn."""

import re
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, NamedTuple

import orjson

from agentkernel_server.providers.request import history
from agentkernel_server.providers.request.history import LeftOut
from agentkernel_server.providers.request.media import is_supported, is_text, media_in
from agentkernel_server.providers.request.writer import Writer

_MAX_TRIED_ALONE = 8
_KINDS = {
    "image": re.compile(r"image|vision|pixel|\b(png|jpe?g|gif|webp)\b"),
    "document": re.compile(r"pdf|document|\bfile(?!\w)|file_data|\bpages\b"),
    "audio": re.compile(r"audio"),
    "video": re.compile(r"video"),
}
_ANY_KIND = re.compile(r"multi.?modal|media|\bmime|base64|content.{0,12}\btype|content.{0,12}must be a string")
_MAY_BE_MEDIA = re.compile(
    r"inappropriate|sensitive|too (large|big)|dimension|resolution|corrupt|attachment|[^\W -~]{2}"
)
"""The last choice matches a message in another script."""
_ABOUT_TOOLS = re.compile(r"\btools[.\[]\d|for (function|tool) \W|schema")
_TAKES_NONE = re.compile(
    r"(not|n't) support (image|audio|video|pdf|file|vision|document)s?( input| content|[.,]| *$)"
    r"|input is not supported|unknown variant|not a multi|no endpoints found|missing data required"
)
_MAX_COUNT = re.compile(
    r"(?:at most|maximum(?: \w+){0,3}|up to|limit(?:ed)?(?: \w+)?):? (\d{1,4})(?! ?(?:mb|px|pix))\b"
)
_ABOUT_COUNT = re.compile(r"too many|number of|\d (image|video|document)(s|\(s\))")
_PATH = re.compile(r"\b(?:messages|input)(?:[.\[]\w+\]?)+")


class Piece(NamedTuple):
    message_id: str
    place: int
    """The index among the message's media."""
    kind: str
    data: str
    is_new: bool
    """Whether the model has not answered a request with this media yet."""


class MediaSearch:
    def __init__(self, earlier: LeftOut) -> None:
        self._earlier = earlier
        self._certain: list[Piece] = []
        self._guess: list[Piece] = []
        self._guesses: Iterator[list[Piece]] | None = None
        self._located = 0

    @property
    def refused(self) -> list[Piece]:
        """The media that this call has left out."""
        return self._certain + self._guess

    @property
    def left_out(self) -> LeftOut:
        left_out = dict(self._earlier)
        for piece in self.refused:
            left_out[piece.message_id] = [*left_out.get(piece.message_id, ()), piece.place]
        return left_out

    def step(self, writer: Writer, words: str, status: int) -> bool:
        """Returns whether there is another request to try."""
        kinds = [kind for kind, pattern in _KINDS.items() if pattern.search(words)]
        is_too_large = status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        names_media = bool(kinds or _ANY_KIND.search(words))
        if _ABOUT_TOOLS.search(words) or not (is_too_large or names_media or _MAY_BE_MEDIA.search(words)):
            return False
        if self._guesses is None and (is_too_large or not names_media):
            self._guesses = _guesses_by_status(status, list(_sent_media(writer)))
        elif self._guesses is None:
            sent = list(_sent_media(writer))
            # A PDF may have been sent as an image.
            named = [piece for piece in sent if piece.kind in kinds] or sent
            is_located = bool(named) and self._located < _MAX_TRIED_ALONE and not _TAKES_NONE.search(words)
            located = _at_path(writer, words, named) if is_located else []
            if len({piece.data for piece in located}) == 1:
                self._certain += located
                self._located += 1
                return True
            self._guesses = _guesses(words, located or named, named, sent)
        tried = self._guess
        self._guess = next((guess for guess in self._guesses if guess and guess != tried), [])
        return bool(self._guess)


def _sent_media(writer: Writer) -> Iterator[Piece]:
    config, messages = writer.config, writer.request.messages
    answered_through = history.last_reply(config, writer.request).position
    for message in messages:
        for place, media in enumerate(media_in(message.content)):
            is_sent = is_supported(media, config) and not is_text(media)
            if is_sent and place not in writer.left_out.get(message.message_id, ()):
                is_new = message.position > answered_through
                yield Piece(message.message_id, place, media["type"], media["source"]["data"], is_new)


def _guesses(words: str, likely: list[Piece], named: list[Piece], sent: list[Piece]) -> Iterator[list[Piece]]:
    """Yields what to leave out, from the smallest loss to the largest."""
    if _ABOUT_COUNT.search(words) and (limit := _MAX_COUNT.search(words)):
        yield named[: max(len(named) - int(limit[1]), 0)]
    elif not _TAKES_NONE.search(words):
        new = [piece for piece in likely if piece.is_new] or likely
        largest = sorted(new, key=lambda piece: -len(piece.data))
        yield from ([piece] for piece in largest[:_MAX_TRIED_ALONE])
        yield new
    yield named
    yield sent


def _guesses_by_status(status: int, sent: list[Piece]) -> Iterator[list[Piece]]:
    """For an error whose words do not point to any media, as when they are a proxy's or in another language."""
    if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        old = [piece for piece in sent if not piece.is_new]
        yield from (old[: len(old) // 2], old, sent[:-1], sent)
    elif status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNSUPPORTED_MEDIA_TYPE, HTTPStatus.UNPROCESSABLE_ENTITY):
        yield [piece for piece in sent if piece.is_new]


def _at_path(writer: Writer, words: str, pieces: list[Piece]) -> list[Piece]:
    """Returns the media under a path that the error names, such as `messages.2.content.0.image.source`."""
    if (path := _PATH.search(words)) is None:
        return []
    node: Any = orjson.loads(writer.body())
    for step in re.findall(r"\w+", path[0]):
        if isinstance(node, list) and step.isdecimal() and len(step) < 9 and int(step) < len(node):
            node = node[int(step)]
        elif isinstance(node, dict) and isinstance(node.get(step), dict | list):
            node = node[step]
    text = orjson.dumps(node).decode()
    return [piece for piece in pieces if f'{piece.data}"' in text]
