"""The statistics with which a reviewer judges a batch effect, and its correction."""
