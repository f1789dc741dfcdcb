"""Benchmarks. Each makes its own input, and compares side by side in one run."""
