"""Sessions, the run loop and tool calls."""
