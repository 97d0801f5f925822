"""Calling other agents, as tools."""
