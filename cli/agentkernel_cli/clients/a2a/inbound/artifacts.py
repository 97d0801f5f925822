"""A task's artifacts: the answer, as text or data, and the images that its tools returned."""

import base64
from collections.abc import Iterable
from typing import Any

from a2a.types import Artifact, Part, Task, TaskArtifactUpdateEvent
from google.protobuf.json_format import ParseDict

from agentkernel_cli.clients.a2a.inbound import input_required
from agentkernel_cli.clients.a2a.inbound.tool_calls import ToolCalls
from agentkernel_client import Session
from agentkernel_client.types import RunDetails

_ANSWER = "answer"
_MAX_EXACT_INTEGER = 2**53
# Protobuf refuses 100 levels of messages, and a level of JSON takes three.
_MAX_DATA_DEPTH = 30


def text_answer(text: str) -> Artifact:
    return Artifact(artifact_id=_ANSWER, name=_ANSWER, parts=[Part(text=text)])


def final_answer(run: RunDetails) -> Artifact:
    if run["status"] != "completed" or "output" not in run:
        return text_answer(run["content"])
    try:
        part = ParseDict({"data": _as_data(run["output"]), "mediaType": "application/json"}, Part())
    except RecursionError:
        return text_answer(run["content"])
    return Artifact(artifact_id=_ANSWER, name=_ANSWER, parts=[part])


def _as_data(value: Any, depth: int = 0) -> Any:
    """A2A's numbers are floats, so an integer that a float would round becomes a string."""
    if depth > _MAX_DATA_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        return {name: _as_data(each, depth + 1) for name, each in value.items()}
    if isinstance(value, list):
        return [_as_data(each, depth + 1) for each in value]
    return str(value) if isinstance(value, int) and abs(value) > _MAX_EXACT_INTEGER else value


def update(task: Task, artifact: Artifact, *, append: bool = False, last: bool = False) -> TaskArtifactUpdateEvent:
    return TaskArtifactUpdateEvent(
        task_id=task.id, context_id=task.context_id, artifact=artifact, append=append, last_chunk=last
    )


class AnswerStream:
    """The artifact holds the text of one model call, so a later call's text replaces it."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._sent = [artifact.parts[0].text for artifact in task.artifacts if artifact.artifact_id == _ANSWER]

    @property
    def has_text(self) -> bool:
        return any(self._sent)

    def begin_again(self) -> None:
        self._sent.append("")

    def clear(self) -> TaskArtifactUpdateEvent:
        """Clears a rejected answer immediately, since the run may fail with no text to replace it."""
        self._sent.clear()
        return update(self._task, text_answer(""))

    def add(self, text: str) -> TaskArtifactUpdateEvent:
        append = bool(self._sent and self._sent[-1])
        if not append:
            self._sent.clear()
        self._sent.append(text)
        return update(self._task, text_answer(text), append=append)

    def end(self, whole: Artifact) -> TaskArtifactUpdateEvent:
        is_sent = bool(text := whole.parts[0].text) and "".join(self._sent) == text
        return update(self._task, text_answer("") if is_sent else whole, append=is_sent, last=True)


class ToolImages:
    def __init__(self, session: Session, run_id: str, known: Iterable[Artifact] = ()) -> None:
        self._calls = ToolCalls(session, run_id)
        self._known = {artifact.artifact_id for artifact in known}

    async def new(self) -> list[Artifact]:
        """Returns the images that no earlier call returned. Those of the caller's own replies are left out."""
        names: dict[str, dict[str, str]] = {}
        async for each in self._calls.read():
            call_id, tool = each.call["id"], each.call["name"]
            if each.result.get("images") and tool != input_required.TOOL and f"{call_id}-1" not in self._known:
                names.setdefault(each.call_message_id, {})[call_id] = tool
        found = []
        for message_id, tools in names.items():
            images = await self._calls.images(message_id)
            for call_id, tool in tools.items():
                for number, image in enumerate(images.get(call_id, ()), 1):
                    media_type = image["source"]["media_type"]
                    name = f"{tool}-{number}.{media_type.partition('/')[2]}"
                    part = Part(raw=base64.b64decode(image["source"]["data"]), media_type=media_type, filename=name)
                    found.append(Artifact(artifact_id=f"{call_id}-{number}", name=name, parts=[part]))
        return found
