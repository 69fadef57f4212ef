"""A table learned from labels."""
