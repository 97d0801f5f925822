"""The node that a client is connected to."""
