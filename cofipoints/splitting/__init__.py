"""Train, validation and test splits, with one strategy per module."""
