"""Executors and shared tools."""
