"""The optional config file of `a2a serve`."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import jsonschema_rs
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, StringConstraints, ValidationError

from agentkernel_cli.clients.a2a.inbound.published import Published
from agentkernel_cli.clients.a2a.urls import web_url
from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.clients.text import NotText, decode_text

_NonBlank = Annotated[str, StringConstraints(pattern=r"\S")]
_Url = Annotated[str, AfterValidator(lambda given: str(web_url(given)))]


def _checked_schema(schema: dict[str, Any]) -> dict[str, Any]:
    try:
        jsonschema_rs.meta.validate(schema)
    except jsonschema_rs.ValidationError as error:
        raise ValueError(f"it is not a valid JSON Schema at {'.'.join(map(str, error.instance_path))}") from None
    except jsonschema_rs.ReferencingError:
        raise ValueError("its $schema is not a known draft of JSON Schema") from None
    return schema


_Schema = Annotated[dict[str, JsonValue], AfterValidator(_checked_schema)]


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


class AgentOptions(_Table):
    """What A2A needs to know of an agent, and its definition does not say."""

    output_schema: _Schema | None = None
    skills: list[Skill] = []


class Config(_Table):
    prompt: str | None = None
    profile: _NonBlank | None = None
    toolsets: list[Literal["context", "agents"]] | None = None
    tools: list[_NonBlank] | None = None
    questions: bool = True
    caller_approves: bool = True
    allow_push: list[_Url] = []
    output_schema: _Schema | None = None
    card: Card = Card()
    agents: dict[str, AgentOptions] = {}

    def output_schema_of(self, agent: str) -> dict[str, Any] | None:
        return (self.agents.get(agent, AgentOptions()) if agent else self).output_schema


def load(path: Path | None, published: Published) -> Config:
    if path is None:
        return Config()
    config = _read(path)
    if unpublished := [name for name in config.agents if not (name and published.includes(name))]:
        raise usage_error(f"{path} has settings for the agent {unpublished[0]!r}; add it with --agent, or remove them.")
    if published:
        given = config.model_fields_set | {f"card.{key}" for key in config.card.model_fields_set}
        if key := min(given - {"questions", "caller_approves", "allow_push", "agents", "card", "card.url"}, default=""):
            is_option = key in ("output_schema", "card.skills")
            advice = "move it to a table [agents.NAME]" if is_option else "each agent's definition decides that"
            raise usage_error(f"{key} in {path} does not apply with --agent or --all-agents; {advice}.")
    return config


def _read(path: Path) -> Config:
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
        table: type[_Table] = Skill
        if len(location) < 3 or (len(location), location[0]) == (3, "agents"):
            table = (Config, Card, AgentOptions)[len(location) - 1]
        if guess := difflib.get_close_matches(location[-1], table.model_fields, n=1):
            return f"{where} is not a setting; did you mean {guess[0]}?"
        if location[-1] in Config.model_fields:
            return f"{where} is not a setting; move it above the first [table]."
        return f"{where} is not a setting; use {', '.join(table.model_fields)}."
    known = {"missing": "is missing; add it", "string_pattern_mismatch": "is blank; fill it in, or remove it"}
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{where} {known.get(problem['type'], f'is wrong: {reason}')}."
