"""Pictures of samples, and charts."""
