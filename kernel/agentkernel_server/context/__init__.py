"""Pure functions that turn history and rules into the view, and count its tokens."""
