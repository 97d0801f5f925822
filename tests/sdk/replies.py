"""Replies with citations, refusals and stray thinking, for the tests of every client."""

from agentkernel_server.testing import Failure, Raw, Reply, Search
from tests.providers.streams import chat, claude

REASON = "I cannot help with that."
NO_TEMPERATURE = Failure(400, "Unsupported parameter: 'temperature'")
THINKING_THEN_ANSWER = Raw(chat("They want a capital.\n", "</think>\n\n", "Oslo."))
MP4 = b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom"


def refusing(reason=REASON):
    return Reply(refusal=reason)


def claude_refusing():
    """Claude may give no text and no reason."""
    return Raw(claude(stop="refusal"))


def citing(text, *sources):
    """A source is a title and a URL, and supports the whole text."""
    return Reply(text, searches=[Search("Oslo", url, title) for title, url in sources])


async def warn_of_temperature(session, model):
    """The kernel remembers a refusal for each model's name, so each test needs its own name."""
    await session.call("provider.update", protocol="openai", model=f"model-of-{session.id}", temperature=0.5)
    model.script(NO_TEMPERATURE)
