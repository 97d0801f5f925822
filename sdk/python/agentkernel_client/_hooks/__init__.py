"""Serving functions as hooks, which screen text before the kernel stores it."""
