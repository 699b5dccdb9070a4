"""Photographs that are drawn from their codes, with no pretrained encoder."""
