"""The tools of MCP servers, served to a kernel."""
