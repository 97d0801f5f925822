"""The AgentKernel server. Only `agentkernel_server.testing` is a public Python interface."""

__version__ = "0.2.0"
