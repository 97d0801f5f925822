"""Work that no command waits for: queued deletes, retention and schedules."""
