"""The asynchronous shell around the core: locks, commits, timers and effects."""
