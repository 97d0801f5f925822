"""The optional config file of `a2a serve`."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from agentkernel_cli.clients.a2a.urls import web_url
from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.clients.text import NotText, decode_text

_NonBlank = Annotated[str, StringConstraints(pattern=r"\S")]
_Url = Annotated[str, AfterValidator(lambda given: str(web_url(given)))]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Skill(_Table):
    id: _NonBlank
    name: _NonBlank
    description: _NonBlank
    tags: list[_NonBlank] = Field(["general"], min_length=1)
    examples: list[str] = []


class Card(_Table):
    name: _NonBlank = "AgentKernel"
    description: _NonBlank = "A general assistant."
    version: _NonBlank = "1.0.0"
    url: _Url | None = None
    skills: list[Skill] = Field([Skill(id="chat", name="Chat", description="Answers a message.")], min_length=1)


class Config(_Table):
    prompt: str | None = None
    profile: _NonBlank | None = None
    toolsets: list[Literal["context", "agents"]] | None = None
    tools: list[_NonBlank] | None = None
    questions: bool = True
    caller_approves: bool = True
    allow_push: list[_Url] = []
    card: Card = Card()


def load(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        text = decode_text(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")
        return Config.model_validate(tomllib.loads(text))
    except OSError as error:
        problem = f"Cannot read {path} ({error.strerror}); check the path and its permissions."
    except NotText:
        problem = f"{path} is not text in a supported encoding; save it as UTF-8."
    except tomllib.TOMLDecodeError as error:
        problem = f"{path} is not valid TOML: {error}; fix that line."
    except ValidationError as error:
        problem = _explain(error, path)
    raise usage_error(problem)


def _explain(error: ValidationError, path: Path) -> str:
    problem = error.errors()[0]
    location = [str(part) for part in problem["loc"]]
    where = f"{'.'.join(location)} in {path}"
    if problem["type"] == "extra_forbidden":
        table = Config if len(location) == 1 else Card if len(location) == 2 else Skill
        if guess := difflib.get_close_matches(location[-1], table.model_fields, n=1):
            return f"{where} is not a setting; did you mean {guess[0]}?"
        if location[-1] in Config.model_fields:
            return f"{where} is not a setting; move it above the first [table]."
        return f"{where} is not a setting; use {', '.join(table.model_fields)}."
    known = {"missing": "is missing; add it", "string_pattern_mismatch": "is blank; fill it in, or remove it"}
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{where} {known.get(problem['type'], f'is wrong: {reason}')}."
