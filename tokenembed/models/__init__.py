"""Flax modules and losses. JAX first appears here."""
