"""The optional file of `a2a serve`."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from agentkernel_cli.clients.a2a.urls import web_url
from agentkernel_cli.clients.connection import unusable
from agentkernel_cli.clients.decoding import decoded

_Words = Annotated[str, StringConstraints(pattern=r"\S")]
_Url = Annotated[str, AfterValidator(lambda given: str(web_url(given)))]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Skill(_Table):
    id: _Words
    name: _Words
    description: _Words
    tags: list[_Words] = Field(["general"], min_length=1)
    examples: list[str] = []


class Card(_Table):
    name: _Words = "AgentKernel"
    description: _Words = "A general assistant."
    version: _Words = "1.0.0"
    url: _Url | None = None
    skills: list[Skill] = Field([Skill(id="chat", name="Chat", description="Answers a message.")], min_length=1)


class Config(_Table):
    prompt: str | None = None
    profile: _Words | None = None
    toolsets: list[Literal["context", "agents"]] | None = None
    tools: list[_Words] | None = None
    questions: bool = True
    caller_approves: bool = True
    allow_push: list[_Url] = []
    card: Card = Card()


def load(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        text = decoded(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")
        return Config.model_validate(tomllib.loads(text))
    except OSError as error:
        problem = f"Cannot read {path} ({error.strerror}); check the path and its permissions."
    except UnicodeDecodeError:
        problem = f"{path} is not UTF-8; save it as UTF-8."
    except tomllib.TOMLDecodeError as error:
        problem = f"{path} is not valid TOML: {error}; mend that line."
    except ValidationError as error:
        problem = _explain(error, path)
    raise unusable(problem)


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
