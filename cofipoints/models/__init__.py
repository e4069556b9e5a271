"""The recommendation methods, their base class and their registry."""
