"""What is compared. Each module has `start(url)`, which gives a `workload.Opener`, and runs in `worker`."""
