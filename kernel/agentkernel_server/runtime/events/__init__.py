"""Publishing and replaying events."""
