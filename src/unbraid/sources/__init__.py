"""From a path, a built-in name or Python objects to a `Dataset`."""
