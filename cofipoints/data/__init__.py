"""Interaction data in memory: `Events`, `Pairs` and the mapping of IDs to indices."""
