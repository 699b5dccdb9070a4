"""From files and arrays to batches: reading, preprocessing, splitting and sampling."""
