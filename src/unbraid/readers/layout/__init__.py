"""Finding how a table is laid out: its separator, its header, its body and its footer."""
