"""From data and settings to a checked plan for training."""
