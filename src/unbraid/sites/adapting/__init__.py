"""Fitting a trained classifier to new sites, from their unlabelled samples."""
