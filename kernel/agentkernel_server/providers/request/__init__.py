"""Writing a request."""
