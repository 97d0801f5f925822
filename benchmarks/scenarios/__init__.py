"""Each scenario takes the `Bench` and returns a list of metrics."""
