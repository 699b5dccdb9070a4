"""Judging a run: its scores, its swaps, its audit and its harmonising."""
