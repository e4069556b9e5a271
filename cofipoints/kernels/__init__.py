"""Compiled primitives on NumPy arrays: SIMD rows, sampling, sparse products and top-k."""
