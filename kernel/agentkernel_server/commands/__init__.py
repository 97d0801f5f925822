"""One handler for each command, callable from any transport."""
