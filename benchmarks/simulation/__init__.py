"""Simulated training jobs, and the two tuners that `benchmarks/search.py` compares on them."""
