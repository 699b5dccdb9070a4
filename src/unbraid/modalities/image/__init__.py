"""Pictures, learned from their pixels."""
