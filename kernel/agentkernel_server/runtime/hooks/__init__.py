"""Hooks: clients screen text before it is stored, published or sent to a model."""
