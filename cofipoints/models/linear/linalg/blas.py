"""BLAS on tiles of a larger matrix, in place and without the GIL.

NumPy cannot add a product to a tile, and SciPy's Python wrappers copy it. SciPy's routines for
compiled callers do neither. They are column-major, so each call operates on the transposes.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
lazy from scipy.linalg import cython_blas

_PREFIXES = {np.dtype(np.float32): "s", np.dtype(np.float64): "d"}


@cache
def _get_routine(name: str, argument_count: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_blas", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * argument_count)(address)


@cache
def _get_integer_type() -> type[np.integer]:
    """Return the type of BLAS integer arguments, which is 64-bit in an ILP64 build of SciPy."""
    signature = repr(cython_blas.__pyx_capi__["dgemm"])  # a capsule is named by its C signature
    return np.intc if ", int *" in signature else np.int64


def _call_routine(name: str, dtype: np.dtype, *arguments: bytes | float | np.ndarray) -> None:
    """Call a routine with arguments by reference. A tile expands to address and row stride."""
    buffers: list[np.ndarray] = []
    integer_type = _get_integer_type()
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            assert argument.dtype == dtype and (
                argument.shape[1] == 1 or argument.strides[1] == dtype.itemsize
            )
            buffers += [argument, np.array(argument.strides[0] // dtype.itemsize, integer_type)]
        elif isinstance(argument, bytes):
            buffers.append(np.array(argument))
        else:
            buffers.append(np.array(argument, integer_type if isinstance(argument, int) else dtype))
    _get_routine(_PREFIXES[dtype] + name, len(buffers))(*(buffer.ctypes.data for buffer in buffers))


def subtract_product(tile: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """Subtract left·rightᵀ from a tile."""
    sizes = len(right), len(left), left.shape[1]
    _call_routine("gemm", tile.dtype, b"T", b"N", *sizes, -1.0, right, left, 1.0, tile)


def subtract_gram(tile: np.ndarray, rows: np.ndarray) -> None:
    """Subtract rows·rowsᵀ from the lower triangle of a square tile."""
    _call_routine("syrk", tile.dtype, b"U", b"T", *rows.shape, -1.0, rows, 1.0, tile)


def multiply_by_triangular(tile: np.ndarray, lower: np.ndarray, transposed: bool = False) -> None:
    """Multiply a tile from the right by a lower triangular matrix, or by its transpose."""
    flags = b"L", b"U", b"T" if transposed else b"N", b"N"
    _call_routine("trmm", tile.dtype, *flags, *tile.shape[::-1], 1.0, lower, tile)
