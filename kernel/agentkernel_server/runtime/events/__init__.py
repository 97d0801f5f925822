"""Publishing events and deltas."""
