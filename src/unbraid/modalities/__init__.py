"""The kinds of data. Each has a folder, and a line in `registry`."""
