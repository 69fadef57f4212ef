"""Comparisons with the peers. Run one with `python -m experiments.benchmarks.NAME`."""
