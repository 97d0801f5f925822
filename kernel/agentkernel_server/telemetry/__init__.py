"""Logs, metrics and spans. All are derived from committed changes, so a delta costs nothing here."""
