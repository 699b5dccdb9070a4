"""The one training loop, with its devices and checkpoints."""
