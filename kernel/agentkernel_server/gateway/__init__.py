"""The transports (WebSocket and HTTP), with authentication and fairness between tenants."""
