"""The human-readable copy of each session."""
