"""Speed, memory and scores beside the peers. Run one with `python -m experiments.benchmarks.NAME`."""
