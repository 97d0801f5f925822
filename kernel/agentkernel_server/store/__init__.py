"""The database, which is the source of truth, and the session files that mirror it."""
