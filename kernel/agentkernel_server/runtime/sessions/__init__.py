"""Sessions in memory: their lock, commits and timers, and operations that read the database."""
