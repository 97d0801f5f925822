"""File and shell tools for one folder."""
