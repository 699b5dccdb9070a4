"""Predictions, codes, harmonised data and exported models as files."""
