"""Predictors that are fitted to a frozen code."""
