"""The node that holds a session's lease."""
