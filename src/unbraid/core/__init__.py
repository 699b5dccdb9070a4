"""Batch types, the posterior, schedules, errors and other ground shared by every layer."""
