"""Imports session folders that were written by AgentKernel or by the Rust server."""
