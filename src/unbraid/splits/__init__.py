"""Which rows train, which are held out, and which make up each batch."""
