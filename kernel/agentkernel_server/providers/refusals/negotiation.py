"""Changes one call's request after each refusal, and remembers for the model which changes were needed."""

import re
import time
from collections.abc import Hashable, Iterator

from agentkernel_protocol.typed_events import RunWarning
from agentkernel_server.providers.apis.spec import APIS
from agentkernel_server.providers.config.options import Parameter, Refusal
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.errors import AttemptError
from agentkernel_server.providers.refusals import parameters
from agentkernel_server.providers.refusals.media import MediaSearch
from agentkernel_server.providers.request import history
from agentkernel_server.providers.request.media import NOUNS
from agentkernel_server.providers.request.writer import Writer
from agentkernel_server.providers.types import ModelRequest

# A provider may lift a restriction, and an organisation may get verified.
_REMEMBER_SECONDS = 3600
_MAX_MODELS = 1024
_MAX_REFUSALS = 256
_DROPPED_THINKING = (
    "The model {} was not sent some of its earlier thinking, because the prompt, the tools or the messages before that"
    " thinking have changed. A keep_recent_messages trim does this at every step; a checkpoint trim does it rarely."
)
# The parameters that the client did not set. It is told of each once, when the provider refuses it.
_ADDED_BY_KERNEL: dict[Parameter, str] = {
    "output_schema": "this output_schema in its own field, so the schema was given in the prompt",
    "summary": "a summary of its thinking, so none may be streamed",
    "stream_options": "stream_options, so it may report no usage",
    "include": "include, so it may not get its earlier thinking back",
    "reasoning_fields": "its earlier thinking back, so it is left out",
    "cache_control": "cache_control in the form that was sent, so the prompt may not be cached",
    "developer_role": "a developer message, so the system prompt may not be cached",
}


class KnownRefusals:
    """What each model has refused. An account may have restrictions of its own, so each key has its own entry."""

    def __init__(self) -> None:
        self._by_model: dict[Hashable, tuple[float, frozenset[Refusal]]] = {}

    def of(self, config: ProviderConfig) -> frozenset[Refusal]:
        expires, refusals = self._by_model.get(_key(config), (0.0, frozenset()))
        return refusals if refusals and time.monotonic() < expires else frozenset()

    def add(self, config: ProviderConfig, refusals: frozenset[Refusal]) -> None:
        known = self.of(config)
        self._by_model.pop(_key(config), None)
        if len(self._by_model) >= _MAX_MODELS:
            del self._by_model[next(iter(self._by_model))]
        refusals |= known if len(known) < _MAX_REFUSALS else frozenset()
        self._by_model[_key(config)] = time.monotonic() + _REMEMBER_SECONDS, refusals


def _key(config: ProviderConfig) -> Hashable:
    # A parameter may be refused only beside another, which `extra_body` adds.
    return config.protocol, config.base_url, config.model, config.api_key, *sorted(config.extra_body)


class Negotiation:
    def __init__(self, config: ProviderConfig, request: ModelRequest, known: KnownRefusals) -> None:
        self._config, self._request, self._known = config, request, known
        self._refusals = known.of(config)
        self._steps: list[tuple[str, frozenset[Refusal]]] = []
        """Each error's text, and what was given up for it."""
        self._causes: dict[str, str] = {}
        """What each error's text was last blamed on. If the same error came back, the earlier suspect was innocent."""
        self.last_reply = history.last_reply(config, request)
        self._media = MediaSearch(history.refused_media(self.last_reply, request))

    def writer(self) -> Writer:
        return APIS[self._config.protocol].writer(self._config, self._request, self._refusals, self._media.left_out)

    def step(self, writer: Writer, failure: AttemptError) -> bool:
        """Returns whether the next `writer` gives a request that the provider has not refused."""
        # A request with too many bytes is usually full of media, and not of tokens.
        if failure.kind != "refused" and (failure.kind, failure.status) != ("overflow", 413):
            return False
        # A model's name may have "thinking" or "vision" in it.
        words = re.sub(rf"(?<![\w-]){re.escape(self._config.model.lower())}(?![\w-])", "", failure.words)
        for refusals in parameters.suspects(words, writer.options):
            if not refusals <= self._refusals:
                self._refusals |= refusals
                self._steps.append((failure.detail, refusals))
                self._causes[failure.detail] = _parameter(refusals)
                return True
        if self._media.step(writer, words, failure.status):
            self._causes[failure.detail] = "media"
            return True
        return False

    def accepted(self, writer: Writer) -> list[RunWarning]:
        """Call this when a request has succeeded. Returns what the client should be told about that request."""
        needed = [refusals for detail, refusals in self._steps if self._causes[detail] == _parameter(refusals)]
        # Refused thinking belongs to one conversation, which stores that itself.
        if learned := frozenset(each for step in needed for each in step if each.parameter != "old_thinking"):
            self._known.add(self._config, learned)
        return list(self._warnings(writer))

    def _warnings(self, writer: Writer) -> Iterator[RunWarning]:
        model, changes = self._config.model, dict(writer.options.changes)
        refused = [_parameter(refusals) for _, refusals in self._steps]
        for parameter in filter(_ADDED_BY_KERNEL.__contains__, refused):
            changes[parameter] = f"The model {model} does not take {_ADDED_BY_KERNEL[parameter]}."
        for name, message in changes.items():
            yield {"code": "parameter_changed", "message": message, "model": model, "parameter": name}
        for piece in self._media.refused:
            message = (
                f"{NOUNS[piece.kind]} (item {piece.place + 1} of the media in the message {piece.message_id}) was"
                f" refused for the model {model}, which gets a note in its place from now on."
            )
            yield {"code": "media_refused", "message": message, "model": model, "message_id": piece.message_id}
        if "old_thinking" in refused:
            message = f"The model {model} refused its earlier thinking or its own tools' results, so they are left out."
            yield {"code": "thinking_dropped", "message": message, "model": model}
        elif self.last_reply in writer.history.stale:
            yield {"code": "thinking_dropped", "message": _DROPPED_THINKING.format(model), "model": model}


def _parameter(refusals: frozenset[Refusal]) -> Parameter:
    return next(iter(refusals)).parameter
