"""The systems under comparison. Each module's `start(url)` returns a `workload.Opener`, and runs in `worker`."""
