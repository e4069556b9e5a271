"""Reads files and frames in three stages: open a table, infer a schema, convert the columns."""
