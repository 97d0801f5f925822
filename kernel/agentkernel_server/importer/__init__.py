"""Imports session folders that were written by AgentKernel or by the Rust server."""

# The kinds of durable job that the kernel finishes when it starts.
FIRST_IMPORT = "import_session_folders"
RESUME_IMPORT = "import_from_shelf"
