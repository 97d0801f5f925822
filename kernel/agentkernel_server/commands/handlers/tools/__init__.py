"""Commands on tools, their calls and their approvals."""
