"""Using a run: scores, swaps, interpolations and traversals."""
