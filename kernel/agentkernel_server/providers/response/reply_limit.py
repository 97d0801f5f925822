"""Limits the size of a reply, to stop a stream that would never end.

The kernel has no tokenizer for the model, so it counts a lower bound of the tokens. A valid reply stays below every
limit here, whatever its language, and however its server cuts it into deltas.
"""

import re
from itertools import islice

from agentkernel_server.providers.errors import AttemptError

# Above the longest output that models offer, which is a few hundred thousand tokens.
MAX_TOKENS = 1 << 19
MAX_CHARACTERS = 8 << 20
MAX_DELTAS = 1 << 20
MAX_BLOCKS = 8192
MAX_BLOCK_SWITCHES = 1 << 15
"""How often the deltas may move to another block. Each move is stored as an event of its own."""
MAX_METADATA_CHARACTERS = 8 << 20
"""Signatures, encrypted reasoning, and the names and ids of calls."""
MAX_BODY_BYTES = 256 << 20
"""A stream spends hundreds of bytes on the framing of each token, which is not kept."""

# Some providers do not count thinking in max_tokens.
_UNCOUNTED_THINKING_TOKENS = 160_000
_SPARE_TOKENS = 1024
# Some gateways stream a letter at a time.
_DELTAS_PER_TOKEN = 4
# Some gateways send an empty event for each token of hidden reasoning.
_BODY_BYTES_WITHOUT_CONTENT = 32 << 20
_BODY_BYTES_PER_DELTA = 4096
_MIN_EVENT_BYTES = 4 << 20
_EVENT_BYTES_PER_TOKEN = 24
_MIN_BATCH_CHARACTERS, _MAX_BATCH_CHARACTERS = 256, 1 << 16
# About the most that one token can hold: a run of whitespace or punctuation, and a long word.
_MAX_TOKEN = re.compile(r"[\W_]{1,256}[^\W_]{0,32}|[^\W_]{1,32}")
_OVER_HARD_LIMIT = "it went past what any model can write"


class TokenCounter:
    """Counts one kind of a reply's text, in batches, so that a reply far below its limit is not scanned."""

    __slots__ = ("_batch", "_cause", "_characters", "_max_tokens", "_tokens", "_until_count")

    def __init__(self) -> None:
        self._tokens = self._characters = self._max_tokens = self._until_count = 0
        self._cause = ""
        self._batch: list[str] = []

    def allow(self, tokens: int, cause: str) -> None:
        """Raises the limit by `tokens`. `cause` is for the error."""
        self._max_tokens += tokens
        self._cause = cause
        if self._max_tokens >= MAX_TOKENS:
            self._max_tokens, self._cause = MAX_TOKENS, _OVER_HARD_LIMIT
        self._plan_count()

    def add(self, delta: str) -> None:
        """Raises AttemptError."""
        self._batch.append(delta)
        self._until_count -= len(delta)
        if self._until_count < 0:
            self._count()

    def _count(self) -> None:
        batch, self._batch = self._batch, []
        text = "".join(batch)
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            raise AttemptError("too_long", _OVER_HARD_LIMIT)
        matches = islice(_MAX_TOKEN.finditer(text), max(self._max_tokens - self._tokens, 0) + 1)
        self._tokens += max(sum(1 for _ in matches), len(batch) // _DELTAS_PER_TOKEN)
        if self._tokens > self._max_tokens:
            raise AttemptError("too_long", self._cause)
        self._plan_count()

    def _plan_count(self) -> None:
        # A token has at least one character, so the limit cannot be passed sooner.
        room = max(self._max_tokens - self._tokens, _MIN_BATCH_CHARACTERS)
        self._until_count = min(room, _MAX_BATCH_CHARACTERS, MAX_CHARACTERS - self._characters)


class ReplyLimit:
    """The limits of one attempt. Its methods raise AttemptError when the reply passes one."""

    def __init__(self) -> None:
        self.answer = TokenCounter()
        """Text and the arguments of calls."""
        self.thinking = TokenCounter()
        self.tagged_text = TokenCounter()
        """Text before calls are taken out of it. A call is held back until its closing tag."""
        self._blocks = self._max_blocks = self._switches = self._request_bytes = 0
        self.max_event_bytes = 0
        """One event may hold a whole reply, as a body that is not streamed does."""

    def allow_request(self, max_tokens: int | None, request_bytes: int) -> None:
        """Makes room for the reply to a request. Call before each request: a paused turn takes several."""
        # Doubled, since a few tokenizers have tokens of more than one word.
        tokens = 2 * max_tokens + _SPARE_TOKENS if max_tokens else MAX_TOKENS
        cause = f"it went far past the max_tokens of {max_tokens}"
        self.answer.allow(tokens, cause)
        self.tagged_text.allow(tokens, cause)
        self.thinking.allow(tokens + _UNCOUNTED_THINKING_TOKENS, cause)
        self._max_blocks = min(self._max_blocks + tokens, MAX_BLOCKS)
        # The Responses API repeats the request's prompt and tools in up to three events.
        self._request_bytes = request_bytes
        event_tokens = min(tokens + _UNCOUNTED_THINKING_TOKENS, MAX_TOKENS)
        self.max_event_bytes = _MIN_EVENT_BYTES + _EVENT_BYTES_PER_TOKEN * event_tokens + request_bytes

    def add_block(self) -> None:
        self._blocks += 1
        if self._blocks > self._max_blocks:
            raise AttemptError("too_long", f"it has over {self._max_blocks} calls and blocks")

    def add_switch(self) -> None:
        self._switches += 1
        if self._switches > MAX_BLOCK_SWITCHES:
            raise AttemptError("too_long", f"it changed between its blocks over {MAX_BLOCK_SWITCHES} times")

    def check_body(self, body_bytes: int, deltas: int, metadata_characters: int) -> None:
        if deltas > MAX_DELTAS or body_bytes > MAX_BODY_BYTES:
            raise AttemptError("too_long", _OVER_HARD_LIMIT)
        if metadata_characters > MAX_METADATA_CHARACTERS:
            raise AttemptError(
                "too_long", f"it has over {MAX_METADATA_CHARACTERS >> 20} MiB of signatures, names and ids"
            )
        if body_bytes > _BODY_BYTES_WITHOUT_CONTENT + 3 * self._request_bytes + _BODY_BYTES_PER_DELTA * deltas:
            raise AttemptError("too_long", f"it sent {body_bytes >> 20} MiB with little or no content")
