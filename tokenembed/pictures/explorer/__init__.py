"""The explorer: its page, style and scripts, and the code that joins them."""
