"""Picture files: their formats, and the folders and tables that hold them."""
