"""Keeps spending under its caps, and the totals of usage up to date."""
