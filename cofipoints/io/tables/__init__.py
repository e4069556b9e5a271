"""Stage 1: opens any input as a table whose columns are read as Arrow arrays."""
