"""Presents the results, in the terminal and in the docs."""
