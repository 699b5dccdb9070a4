"""The kinds of column, their limits, and the cells that are no measurements."""
