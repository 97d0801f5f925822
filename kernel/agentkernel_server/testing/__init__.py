"""A scripted model server for tests: four providers' wire formats over real HTTP, as strict as the real ones."""

from agentkernel_server.testing._apis import check_request
from agentkernel_server.testing._server import FakeModel
from agentkernel_server.testing._types import Call, Failure, Gate, Raw, Reply, Request, Search, Turn, Usage

__all__ = [
    "Call",
    "Failure",
    "FakeModel",
    "Gate",
    "Raw",
    "Reply",
    "Request",
    "Search",
    "Turn",
    "Usage",
    "check_request",
]
