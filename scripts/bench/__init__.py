"""Benchmarks cofipoints against implicit, Cornac and LensKit. See docs/speed.md."""

import os

# Unset before NumPy is imported, so that OpenBLAS selects its kernels by CPU for every library.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
