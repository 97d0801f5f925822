"""Each scenario takes the `Bench` and gives its figures."""
