"""Figures of vectors, and the page that explores them."""
