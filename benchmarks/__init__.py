"""Benchmarks against other libraries (peers). Run one with `python -m benchmarks.NAME`."""
