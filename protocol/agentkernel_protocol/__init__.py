"""The wire protocol as data: frames, the command table and the events. No I/O."""
