"""Profiles, and the provider settings that they resolve to."""
