"""Style features, the groups that they form, and how the label is confounded with those."""
