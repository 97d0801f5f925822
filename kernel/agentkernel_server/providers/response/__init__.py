"""Reading a response stream."""
