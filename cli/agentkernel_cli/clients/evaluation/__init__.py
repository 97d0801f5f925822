"""`agentkernel eval`: runs an agent through a benchmark that is served over MCP."""
