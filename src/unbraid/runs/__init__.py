"""A run: its config, how it is built and trained, and its folder."""
