"""Encoded table columns, and their conversion to IDs, numbers and timestamps."""
