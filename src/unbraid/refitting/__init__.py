"""Giving a user's model a new head."""
