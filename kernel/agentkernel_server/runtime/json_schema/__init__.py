"""Validation against clients' JSON Schemas."""
