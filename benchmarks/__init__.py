"""Measures the kernel. `python -m benchmarks --help` lists the scenarios, and docs/performance.md gives the method."""
