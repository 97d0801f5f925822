"""The connection to a kernel."""
