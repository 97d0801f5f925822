"""Start-up work that protects stored provider keys and secrets."""
