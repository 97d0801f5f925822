"""The SQL behind work that no command starts: schedules, retention and the feed."""
