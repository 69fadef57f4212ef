"""Benchmarks and scores."""
