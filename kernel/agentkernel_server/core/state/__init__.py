"""The stored state that the core works on."""
