"""Profiles, and the settings that result from them."""
