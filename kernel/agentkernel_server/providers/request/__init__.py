"""Builds the body of a model request."""
