"""A row for each SDK: given a folder to build in, its function gives the driver's command, or skips with a reason."""

DRIVERS = {}
