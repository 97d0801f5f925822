"""The number of agents that a task has passed through. It is kept in the message's metadata, then in the run's."""

from collections.abc import Mapping
from typing import Any

from a2a.types import Message
from a2a.utils.errors import InvalidParamsError
from google.protobuf.json_format import MessageToDict

KEY = "agentkernel.hops"


def of_message(message: Message) -> int:
    hops = MessageToDict(message.metadata).get(KEY, 0)
    if isinstance(hops, bool) or not isinstance(hops, int | float) or not 0 <= hops < 2**31 or hops % 1:
        raise InvalidParamsError(f"{KEY} in the message's metadata is not a count; give a whole number from 0.")
    return int(hops)


def of_run(metadata: Mapping[str, Any]) -> int:
    a2a_metadata = metadata.get("a2a")
    return int(a2a_metadata.get("hops", 0)) if isinstance(a2a_metadata, dict) else 0
