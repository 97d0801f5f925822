"""The store of a single node."""
