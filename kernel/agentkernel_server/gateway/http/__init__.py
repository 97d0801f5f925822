"""Plain HTTP: commands and events, health checks and static files."""
