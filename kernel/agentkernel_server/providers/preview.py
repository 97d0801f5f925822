"""Writes an attempt's request without sending it."""

from agentkernel_server.providers.apis.spec import APIS
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.request import history
from agentkernel_server.providers.request.writer import Writer
from agentkernel_server.providers.types import Attempt, ModelRequest


async def body(attempt: Attempt, request: ModelRequest, shown: ProviderConfig | None = None) -> bytes:
    """With `shown`, the body has that provider's `extra_body` and `provider_tools`, and is otherwise the same."""
    return await _writer(attempt, request).body_async(attempt.paused, shown)


async def tails(attempt: Attempt, request: ModelRequest) -> dict[str, str]:
    """Returns each copy of the `end` seeds in a request, by the id of the reply after it, or "" for the last."""
    if not any(history.TAIL in message.replay for message in request.messages):
        return {"": request.tail}
    writer = _writer(attempt, request)
    await writer.body_async(None)
    return writer.history.tails | {"": writer.new_tail()}


def _writer(attempt: Attempt, request: ModelRequest) -> Writer:
    config, left_out = attempt.config, attempt.left_out
    if left_out is None:
        left_out = history.refused_media(history.last_reply(config, request), request)
    return APIS[config.protocol].writer(config, request, attempt.refusals, left_out)
