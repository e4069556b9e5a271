"""Stage 2: infers a schema for a table, or matches a stored schema to it."""
