"""Containers of samples, and of what is known about them."""
