"""Using static vectors, in NumPy alone."""
