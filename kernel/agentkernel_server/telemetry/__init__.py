"""Logs, metrics and spans. All are derived from committed changes, so they add no cost to a delta."""
