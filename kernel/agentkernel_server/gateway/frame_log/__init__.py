"""The optional log of every frame."""
