"""Models of a researcher's own. docs/research.md walks through them."""
