"""Interruptible linear algebra whose results are bit-identical for any thread count."""
