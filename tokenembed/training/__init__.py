"""Optimizers, steps, devices, checkpoints and the one loop."""
