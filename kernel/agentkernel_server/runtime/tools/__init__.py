"""Executors, shared tools and approval policies."""
