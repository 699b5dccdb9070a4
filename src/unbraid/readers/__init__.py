"""From files, arrays and DataFrames to containers."""
