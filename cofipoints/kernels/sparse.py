"""Row-wise sparse matrix products with a dense accumulator, and fused top-k selection."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32, uint64

from cofipoints.kernels.aligned_matrix import LANES, WIDE_LANES
from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.kernels.jit import Int, inline_kernel, kernel
from cofipoints.kernels.quickselect import (
    create_candidate_buffer,
    pack_entry,
    push_candidate,
    select_best_entries,
    unpack_entries,
)
from cofipoints.kernels.simd import compute_threshold_mask, load_row, prefetch_row, store_row
from cofipoints.kernels.topk import TILE_SIZE, TopKResult

_MIN_POSITIVE_SCORE = np.finfo(float32).tiny
_CACHE_LINE_ENTRIES = uint64(WIDE_LANES)  # 4-byte entries in a cache line
_NEXT_ROW_PREFETCH_COUNT = uint64(64)  # entries prefetched at the start of the next row
_PREFETCH_DISTANCE = uint64(128)  # in entries


class CsrMatrix(NamedTuple):
    """A CSR matrix with uint32 indices and float32 values. If `values` is empty, all are 1."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray


def make_csr_matrix(pattern: CsrPattern, values: np.ndarray | None = None) -> CsrMatrix:
    """Return a CSR matrix of read-only views, so that each kernel has a single signature."""
    arrays = [*pattern, np.zeros(0) if values is None else values]
    dtypes = np.uint32, np.uint32, float32
    views = [
        np.ascontiguousarray(array, dtype).view()
        for array, dtype in zip(arrays, dtypes, strict=True)
    ]
    for view in views:
        view.flags.writeable = False
    return CsrMatrix(*views)


class Divisors(NamedTuple):
    """Element (r, c) of a product is divided by `rows[r] * columns[c] + shrink`."""

    rows: np.ndarray
    columns: np.ndarray
    shrink: float32


@inline_kernel
def get_row_range(matrix: CsrMatrix, row: Int) -> range:
    """Return the offsets of the entries of `row` in `indices` and `values`."""
    return range(uint64(matrix.indptr[row]), uint64(matrix.indptr[row + 1]))


@inline_kernel
def get_value(matrix: CsrMatrix, offset: Int) -> float32:
    """Return the value of the entry at `offset`."""
    return matrix.values[offset] if len(matrix.values) else float32(1)


@inline_kernel
def _prefetch_entries(matrix: CsrMatrix, offset: Int) -> None:
    """Prefetch the cache lines of `indices` and `values` at `offset`."""
    if offset + uint64(LANES) <= len(matrix.indices):
        prefetch_row(matrix.indices.view(float32), offset)
        if len(matrix.values):
            prefetch_row(matrix.values, offset)


@inline_kernel
def _add_scaled_entries(
    matrix: CsrMatrix, start: Int, count: Int, weight: float32, accumulator: np.ndarray
) -> None:
    """Add `weight` times `count` consecutive entries from offset `start` to `accumulator`."""
    if len(matrix.values):
        for step in range(count):
            accumulator[matrix.indices[start + step]] += weight * matrix.values[start + step]
    else:
        for step in range(count):
            accumulator[matrix.indices[start + step]] += weight


@inline_kernel
def add_product_row(left: CsrMatrix, row: int, right: CsrMatrix, accumulator: np.ndarray) -> None:
    """Add row `row` of `left @ right` to the dense vector `accumulator`.

    The hardware prefetcher cannot predict the next row of `right`, so it is prefetched explicitly.
    """
    for offset in get_row_range(left, row):
        right_row, weight = left.indices[offset], get_value(left, offset)
        right_offset, end = uint64(right.indptr[right_row]), uint64(right.indptr[right_row + 1])
        next_row = left.indices[min(offset + uint64(1), uint64(len(left.indices) - 1))]
        next_start, next_end = (uint64(right.indptr[next_row]), uint64(right.indptr[next_row + 1]))
        for line_offset in range(
            next_start, min(next_end, next_start + _NEXT_ROW_PREFETCH_COUNT), _CACHE_LINE_ENTRIES
        ):
            _prefetch_entries(right, line_offset)
        while right_offset + _CACHE_LINE_ENTRIES <= end:
            prefetch_offset = right_offset + _PREFETCH_DISTANCE
            _prefetch_entries(
                right,
                prefetch_offset if prefetch_offset < end else next_start + prefetch_offset - end,
            )
            _add_scaled_entries(right, right_offset, _CACHE_LINE_ENTRIES, weight, accumulator)
            right_offset += _CACHE_LINE_ENTRIES
        _add_scaled_entries(right, right_offset, end - right_offset, weight, accumulator)


@kernel
def add_dense_product(left: CsrMatrix, right: CsrMatrix, accumulator: np.ndarray) -> None:
    """Add `left @ right` to the dense matrix `accumulator`."""
    for row in range(len(accumulator)):
        add_product_row(left, row, right, accumulator[row])


@kernel
def count_columns(matrix: CsrMatrix, start: int, end: int, counts: np.ndarray) -> None:
    """Add the nonzero count of each column, over rows [start, end), to `counts`."""
    for offset in range(uint64(matrix.indptr[start]), uint64(matrix.indptr[end])):
        counts[matrix.indices[offset]] += 1 if get_value(matrix, offset) != 0 else 0


@kernel
def scatter_rows(
    matrix: CsrMatrix, start: int, end: int, next_offsets: np.ndarray, transposed: CsrMatrix
) -> None:
    """Write the nonzero entries of rows [start, end) to `transposed`, which may have no values.

    `next_offsets` holds the next free offset in each row of `transposed`, and is advanced.
    """
    for row in range(start, end):
        for offset in get_row_range(matrix, row):
            column, value = matrix.indices[offset], get_value(matrix, offset)
            if value != 0:
                target = next_offsets[column]
                transposed.indices[target] = row
                if len(transposed.values):
                    transposed.values[target] = value
                next_offsets[column] += 1


@inline_kernel
def _count_products(left: CsrMatrix, row: int, right: CsrMatrix) -> int:
    """Return the number of scalar products in row `row` of `left @ right`."""
    product_count = 0
    for right_row in left.indices[left.indptr[row] : left.indptr[row + 1]]:
        product_count += right.indptr[right_row + 1] - right.indptr[right_row]
    return product_count


@inline_kernel
def _list_product_columns(left: CsrMatrix, row: int, right: CsrMatrix, columns: np.ndarray) -> int:
    """Write the column of each scalar product of the row to `columns`, and return the count."""
    count = 0
    for right_row in left.indices[left.indptr[row] : left.indptr[row + 1]]:
        for right_offset in get_row_range(right, right_row):
            columns[uint64(count)] = right.indices[right_offset]
            count += 1
    return count


@inline_kernel
def list_nonzero_columns(
    left: CsrMatrix, row: int, right: CsrMatrix, accumulator: np.ndarray, columns: np.ndarray
) -> int:
    """Write a superset of the nonzero columns of `accumulator`, and return its length.

    `accumulator` holds row `row` of `left @ right`. `columns` may receive duplicates.
    """
    if _count_products(left, row, right) < len(accumulator) // 2:
        # The cost of this branch is independent of the column count.
        return _list_product_columns(left, row, right, columns)
    count = 0
    for column in range(len(accumulator)):
        columns[uint64(count)] = column
        count += 1 if accumulator[column] != 0 else 0
    return count


@inline_kernel
def _collect_sparse_candidates(
    row: int,
    columns: np.ndarray,
    divisors: Divisors,
    accumulator: np.ndarray,
    candidates: np.ndarray,
    k: int,
) -> int:
    """Push the scores of `columns`, zero their accumulators, and return the candidate count."""
    size, threshold, row_divisor = 0, _MIN_POSITIVE_SCORE, divisors.rows[row]
    for column in columns:
        score = accumulator[column] / (row_divisor * divisors.columns[column] + divisors.shrink)
        accumulator[column] = 0
        if score >= threshold:
            size, threshold = push_candidate(
                candidates, size, k, pack_entry(column, score), threshold
            )
    return size


@inline_kernel
def _collect_dense_candidates(
    row: int, divisors: Divisors, accumulator: np.ndarray, candidates: np.ndarray, k: int
) -> int:
    """Push the scores of all columns, zero `accumulator`, and return the candidate count.

    Scores are compared with the threshold in SIMD tiles of TILE_SIZE columns.
    """
    size, threshold, row_divisor = 0, _MIN_POSITIVE_SCORE, divisors.rows[row]
    for start in range(0, len(accumulator), TILE_SIZE):
        mask = uint64(0)
        for lane in range(0, TILE_SIZE, LANES):
            offset = uint64(start + lane)
            scores = load_row(accumulator, offset) / (
                row_divisor * load_row(divisors.columns, offset) + divisors.shrink
            )
            store_row(accumulator, offset, scores)
            mask |= compute_threshold_mask(scores, threshold) << uint64(lane)
        while mask:
            column: Int = uint64(start) + uint64(trailing_zeros(mask))
            size, threshold = push_candidate(
                candidates, size, k, pack_entry(column, accumulator[column]), threshold
            )
            mask &= mask - uint64(1)
        for lane in range(TILE_SIZE):
            accumulator[uint64(start + lane)] = 0
    return size


@kernel
def _select_product_entries(
    left: CsrMatrix,
    right: CsrMatrix,
    divisors: Divisors,
    excluded: CsrPattern,
    start: int,
    top_entries: np.ndarray,
    accumulator: np.ndarray,
    columns: np.ndarray,
    candidates: np.ndarray,
) -> None:
    for row in range(start, start + len(top_entries)):
        add_product_row(left, row, right, accumulator)
        for column in excluded.indices[excluded.indptr[row] : excluded.indptr[row + 1]]:
            accumulator[column] = 0
        if _count_products(left, row, right) < len(accumulator) // 8:
            product_columns = columns[: _list_product_columns(left, row, right, columns)]
            size = _collect_sparse_candidates(
                row, product_columns, divisors, accumulator, candidates, top_entries.shape[1]
            )
        else:
            size = _collect_dense_candidates(
                row, divisors, accumulator, candidates, top_entries.shape[1]
            )
        select_best_entries(candidates, size, top_entries[row - start])


def select_top_k_of_product(
    left: CsrMatrix,
    right: CsrMatrix,
    divisors: Divisors,
    excluded: CsrPattern,
    start: int,
    top_k: TopKResult,
) -> None:
    """Fill `top_k` with the largest positive elements of each row of `left @ right / divisors`.

    Row n of `top_k` is row `start + n` of the product. Entries of `excluded` are omitted.
    """
    top_entries, column_count = np.empty(top_k.items.shape, uint64), len(divisors.columns)
    divisors = divisors._replace(
        columns=np.append(divisors.columns, np.ones(-column_count % TILE_SIZE, float32))
    )
    accumulator = np.zeros(len(divisors.columns), float32)
    columns = np.empty(column_count + TILE_SIZE, np.uint32)
    candidates = create_candidate_buffer(top_k.items.shape[1])
    _select_product_entries(
        left, right, divisors, excluded, start, top_entries, accumulator, columns, candidates
    )
    unpack_entries(top_entries, top_k)
