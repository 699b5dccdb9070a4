"""Building, training and using the networks that give a run its codes."""
