"""Plain HTTP: routing, health checks and the console."""
