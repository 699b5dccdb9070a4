"""Pictures, learned from a frozen backbone's features."""
