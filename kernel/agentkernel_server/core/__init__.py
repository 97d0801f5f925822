"""The state machine of a session. It is synchronous, and uses no clock, socket or database."""
