"""A trained model with all that it needs, in memory and as a folder."""
