"""The `agentkernel` command."""
