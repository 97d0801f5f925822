"""Tools that a client serves to a kernel."""
