"""Agent definitions: `agentkernel agents`, and the flag `--agent`."""
