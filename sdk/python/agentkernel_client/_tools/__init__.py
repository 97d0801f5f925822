"""Defining and registering tools, and running their calls."""
