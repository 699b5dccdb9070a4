"""Extending a fit to rows and sites that it could not take, or that came later."""
