"""Builds the whole protocol as one JSON Schema document, which the other generators also read."""

import json
from typing import Literal

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core.core_schema import ModelSchema

from agentkernel_protocol.base import Json
from agentkernel_protocol.commands import COMMANDS
from agentkernel_protocol.events import EVENTS
from agentkernel_protocol.frames import PROTOCOL_VERSION, CommandFrame, EventFrame, Failure, Hello, ResponseFrame
from codegen._descriptions import description_of

_MODE: Literal["validation"] = "validation"


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def model_schema(self, schema: ModelSchema) -> Json:
        generated = super().model_schema(schema)
        for name, field in schema["cls"].model_fields.items():
            if description := description_of(schema["cls"], name):
                generated["properties"][field.alias or name]["description"] = description
        return generated


def protocol_schema() -> Json:
    frames: dict[str, type[BaseModel]] = {
        "command": CommandFrame,
        "response": ResponseFrame,
        "event": EventFrame,
        "hello": Hello,
        "failure": Failure,
    }
    models = [
        *frames.values(),
        *(model for command in COMMANDS.values() for model in (command.params, command.result)),
        *(model for model, _ in EVENTS.values()),
    ]
    refs, definitions = models_json_schema(
        [(model, _MODE) for model in dict.fromkeys(models)], schema_generator=_Generator
    )
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The AgentKernel wire protocol",
        "protocol_version": PROTOCOL_VERSION,
        "frames": {name: refs[model, _MODE] for name, model in frames.items()},
        "commands": {
            name: {
                "description": command.summary,
                "role": command.role,
                "scope": command.scope,
                "params": refs[command.params, _MODE],
                "result": refs[command.result, _MODE],
            }
            for name, command in COMMANDS.items()
        },
        "events": {
            name: {"description": summary, "payload": refs[model, _MODE]} for name, (model, summary) in EVENTS.items()
        },
        **definitions,
    }


def outputs() -> dict[str, str]:
    return {"protocol/schema.json": json.dumps(protocol_schema(), indent=2) + "\n"}
