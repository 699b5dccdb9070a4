"""Pages in one file each, which work offline."""
