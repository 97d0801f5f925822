"""Calls model providers: sends a conversation, and returns streamed deltas and the finished message."""
