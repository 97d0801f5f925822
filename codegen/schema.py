"""The protocol as JSON Schema."""

import json

from agentkernel_protocol.schema import protocol_schema


def outputs() -> dict[str, str]:
    return {"protocol/schema.json": json.dumps(protocol_schema(), indent=2) + "\n"}
