"""The WebSocket front: admission, dispatch and the outbox."""
