"""Following the events of sessions and of the tenant."""
