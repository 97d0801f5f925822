"""Model calls in progress."""
