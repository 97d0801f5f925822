"""The database, which is the record, and the session files that mirror it."""
