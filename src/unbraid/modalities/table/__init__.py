"""Rows of a table, and ready-made vectors."""
