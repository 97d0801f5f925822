"""Importing session folders, our own and the Rust server's."""
