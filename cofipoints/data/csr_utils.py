"""Operations on CSR row offsets, and read-only array views."""

import numpy as np
from numpy.typing import DTypeLike


def make_read_only(array: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """Return a contiguous, read-only view. It copies only to convert the layout or dtype."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def compute_indptr(row_lengths: np.ndarray) -> np.ndarray:
    """Return the uint32 CSR row offsets, of shape `(len(row_lengths) + 1,)`."""
    indptr = np.zeros(len(row_lengths) + 1, np.uint32)
    np.cumsum(row_lengths, dtype=np.uint32, out=indptr[1:])
    return indptr


def filter_indptr(indptr: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the row offsets after the entries where `mask` is false are removed."""
    return compute_indptr(mask)[indptr]


def concatenate_ranges(range_starts: np.ndarray, row_lengths: np.ndarray) -> np.ndarray:
    """Return the uint32 concatenation of `range(start, start + length)` for each row."""
    indptr = compute_indptr(row_lengths)
    # The subtraction may wrap around modulo 2**32; the addition reverses that.
    indices = np.repeat(range_starts.astype(np.uint32) - indptr[:-1], row_lengths)
    indices += np.arange(indptr[-1], dtype=np.uint32)
    return indices
