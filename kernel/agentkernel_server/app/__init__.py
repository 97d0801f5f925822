"""Wires the process together."""
