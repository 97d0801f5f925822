"""The readable copy of each session."""
