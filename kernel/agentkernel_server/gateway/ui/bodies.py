"""What the two protocols' request bodies have in common."""

import base64
from typing import Any, TypeVar
from urllib.parse import unquote_to_bytes

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from agentkernel_protocol.base import Json
from agentkernel_server.errors import KernelError

_TEXT_TYPES = ("application/json", "application/xml", "application/yaml", "application/x-yaml")
# Windows gives a .csv file Excel's type if Excel is installed, and browsers give no type to files such as .md.
_TEXT_SUFFIXES = (".txt", ".md", ".csv", ".tsv", ".log", ".json", ".yaml", ".yml", ".toml", ".xml")


class Body(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True, hide_input_in_errors=True)


B = TypeVar("B", bound=Body)


def parse(model: type[B], given: Any, path: str = "") -> B:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problem = error.errors(include_url=False, include_input=False)[0]
        field = ".".join(str(part)[:80] for part in (path, *problem["loc"]) if part != "")
        raise KernelError("invalid_request", f"{field} in the body is wrong: {problem['msg'].lower()}.") from None


class Input:
    """Collects a user's message as the fields of `session.send`."""

    def __init__(self, client_message_id: str) -> None:
        self.id = client_message_id
        self.texts: list[str] = []
        self.media: dict[str, list[Any]] = {}

    @property
    def text(self) -> str:
        return "\n".join(self.texts)

    def payload(self) -> Json:
        return {"message": self.text, "client_message_id": self.id, **self.media}

    def add_url(self, url: str, media_type: str, name: str | None) -> None:
        head, _, data = url.partition(",")
        if not head.lower().startswith("data:"):
            raise KernelError("invalid_request", "The kernel fetches no URL; send the file's bytes as a data URL.")
        if not head.lower().endswith(";base64"):
            data = base64.b64encode(unquote_to_bytes(data)).decode()
        self.add_file(data, media_type or head[5:].removesuffix(";base64"), name)

    def add_file(self, data: str, media_type: str, name: str | None) -> None:
        kind, _, subtype = media_type.lower().partition(";")[0].partition("/")
        if kind in ("image", "video"):
            self.media.setdefault(f"{kind}s", []).append(data)
        elif kind == "audio":
            self.media.setdefault("audio", []).append({"data": data, "format": subtype})
        else:
            if kind != "text" and (f"{kind}/{subtype}" in _TEXT_TYPES or (name or "").lower().endswith(_TEXT_SUFFIXES)):
                media_type = "text/plain"
            self.media.setdefault("documents", []).append({"media_type": media_type, "data": data, "name": name})


def media_type_of(block: Json) -> str:
    source = block["source"]
    return f"audio/{source['format']}" if block["type"] == "audio" else str(source["media_type"])
