"""Cache-aligned, padded float32 matrices.

A matrix is a record array with one record for each row. Its width is therefore part of its numba
type, and the compiler unrolls loops over the columns.
"""

import math

import numpy as np

LANES = 8  # float32 elements in a 256-bit vector
WIDE_LANES = 16  # float32 elements in a 512-bit vector or a cache line
_CACHE_LINE_BYTES = 64

type AlignedMatrix = np.ndarray


def allocate_aligned(count: int, dtype: np.dtype) -> np.ndarray:
    """Return a zeroed array of `count` elements that is aligned to a cache line."""
    buffer = np.zeros(count * dtype.itemsize + _CACHE_LINE_BYTES, np.uint8)
    offset = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[offset : offset + count * dtype.itemsize].view(dtype)


def get_padded_width(column_count: int) -> int:
    """Round `column_count` up to a multiple of LANES, or of WIDE_LANES if it exceeds 32."""
    lane_count = WIDE_LANES if column_count > 2 * WIDE_LANES else LANES
    return column_count + -column_count % lane_count


def create_aligned_matrix(
    row_count: int, column_count: int, lane_count: int | None = None
) -> AlignedMatrix:
    """Return a zeroed matrix of shape `(row_count, get_padded_width(column_count))`.

    `lane_count` is the SIMD vector length. It defaults to the largest that divides the width.
    """
    width = get_padded_width(column_count)
    return allocate_aligned(
        row_count, make_row_dtype(width, lane_count or math.gcd(width, WIDE_LANES))
    )


def make_row_dtype(width: int, lane_count: int) -> np.dtype:
    """Return the record dtype of a row. Its two fields alias the same float32 elements."""
    formats = [(np.float32, (width,)), (np.float32, (width // lane_count, lane_count))]
    return np.dtype({"names": ["elements", "vectors"], "formats": formats, "offsets": [0, 0]})


def get_array_view(matrix: AlignedMatrix) -> np.ndarray:
    """Return a two-dimensional float32 view of `matrix`."""
    return matrix["elements"]
