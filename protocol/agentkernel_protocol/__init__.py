"""The wire protocol as data: frames, the command table and the events. This package does no I/O."""
