"""Answers a refused request with one that the provider may accept."""
