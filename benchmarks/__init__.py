"""Benchmarks. Each compares ndops with its peers in one run."""
