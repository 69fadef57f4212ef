"""Many training runs over a grid of flags, and their report."""
