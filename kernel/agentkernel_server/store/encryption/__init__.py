"""Protects stored provider keys and secrets: at start-up, and when the secret key changes."""
