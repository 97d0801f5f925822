"""Parses the response stream of a model request."""
