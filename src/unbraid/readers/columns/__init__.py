"""What the columns of a table mean: inputs, labels, sites, ids, the split."""
