"""Importing session folders, our own and the Rust server's."""

FIRST_IMPORT = "import_session_folders"
FROM_SHELF = "import_from_shelf"
"""The kinds of chore that a start must finish."""
