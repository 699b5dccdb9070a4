"""Texts, learned from a frozen BART's states."""
