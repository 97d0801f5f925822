"""A tool call's life: its approval, its delivery to an executor, and its result."""
