"""The audit of anyone's model: what its predictions lean on, and where they fail."""
