"""The Python SDK for AgentKernel."""
