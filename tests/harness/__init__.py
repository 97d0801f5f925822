"""Real kernel processes, and a client that validates every frame against the protocol's models."""

from tests.harness.client import Client, Refused, Session
from tests.harness.kernel import Kernel, agentkernel, clean_environment, eventually

APIS = ["openai", "openai_responses", "claude", "ollama"]

__all__ = ["APIS", "Client", "Kernel", "Refused", "Session", "agentkernel", "clean_environment", "eventually"]
