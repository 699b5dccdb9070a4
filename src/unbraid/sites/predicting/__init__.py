"""Classifiers and regressors of vectors that do not lean on the site."""
