"""File writing, locks, thread pools, system limits, validation and escaping."""
