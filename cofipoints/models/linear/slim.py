"""SLIM: each item as a sparse, non-negative linear function of the others.

Ning and Karypis. SLIM: Sparse Linear Methods for Top-N Recommender Systems. ICDM, 2011.

The weights w of item j minimize ½‖x_j - Xw‖² + λ/2 ‖w‖² + λ₁‖w‖₁, with w ≥ 0 and w_j = 0.
Coordinate descent solves a block of target items at once, one in each SIMD lane.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import float32
from pydantic import Field

from cofipoints.data.csr_utils import compute_indptr
from cofipoints.data.pairs import Pairs
from cofipoints.kernels.aligned_matrix import AlignedMatrix, create_aligned_matrix, get_array_view
from cofipoints.kernels.float_math import ZERO, flush_denormals
from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.kernels.jit import inline_kernel, kernel
from cofipoints.kernels.quickselect import (
    create_candidate_buffer,
    pack_entry,
    push_candidate,
    select_best_entries,
    unpack_entries,
)
from cofipoints.kernels.random import draw_bits, scale_to_range
from cofipoints.kernels.simd import compute_dot, load_row, store_row
from cofipoints.kernels.sparse import CsrMatrix, get_row_range, make_csr_matrix
from cofipoints.kernels.topk import TopKResult
from cofipoints.models.base import ProgressCallback, Regularization
from cofipoints.models.linear.linalg.sparse_dense_product import BLOCK_WIDTH, multiply_row
from cofipoints.models.linear.neighbors import NeighborCount, SinglePassMethod
from cofipoints.ranking.dense_item_weights import get_weights_or_ones
from cofipoints.ranking.sparse_item_weights import (
    TopKItemWeights,
    make_weighted_csr,
    multiply_to_dense,
    transpose_matrix,
)
from cofipoints.utils.parallel import limit_blas_threads, map_in_threads
from cofipoints.utils.validation import Settings

_MAX_PASSES = 500
# At a low density, targets share few source items, and most lanes of a wide block would be idle.
_NARROW_BLOCK_WIDTH, _LOW_DENSITY = 16, 0.01


class _Problem(NamedTuple):
    """The inputs that all blocks share."""

    by_item: CsrMatrix
    by_user: CsrMatrix
    squared_norms: np.ndarray  # the squared L2 norm of each item's column
    reg: float32
    l1: float32


class _RegressionBlock(NamedTuple):
    """The regressions of the items `start`, `start` + 1, ..., one in each matrix column."""

    start: int
    candidates: np.ndarray  # the source items whose weights may be nonzero
    weights: AlignedMatrix  # a row for each item
    residuals: AlignedMatrix  # a row for each user


def _has_few_items(train: Pairs) -> bool:
    return train.item_count**2 < len(train)


def _reduce_by_cholesky(problem: _Problem) -> _Problem:
    """Return an equivalent square problem: X is replaced by R, where RᵀR = XᵀX + λI."""
    item_count = len(problem.squared_norms)
    gram = multiply_to_dense(problem.by_item, problem.by_user, item_count).astype(float)
    np.fill_diagonal(gram, gram.diagonal() + problem.reg)
    try:
        with limit_blas_threads(1):  # rounding depends on the BLAS thread count
            lower = np.linalg.cholesky(gram)
    except np.linalg.LinAlgError:  # singular: duplicate items and λ near 0
        return problem
    rows, columns = np.tril_indices(item_count)
    by_item = make_csr_matrix(
        CsrPattern(compute_indptr(np.arange(1, item_count + 1)), columns), lower[rows, columns]
    )
    squared_norms = gram.diagonal().astype(float32)
    return _Problem(by_item, transpose_matrix(by_item, item_count), squared_norms, ZERO, problem.l1)


def _create_block(problem: _Problem, start: int, stop: int, lane_count: int) -> _RegressionBlock:
    """Return the regressions of the items `start` to `stop` - 1, with zero weights."""
    by_item, by_user, item_count = problem.by_item, problem.by_user, len(problem.squared_norms)
    indptr = by_item.indptr[start : stop + 1]
    entries, columns = slice(indptr[0], indptr[-1]), np.arange(stop - start).repeat(np.diff(indptr))
    residuals = create_aligned_matrix(len(by_user.indptr) - 1, lane_count)
    get_array_view(residuals)[by_item.indices[entries], columns] = by_item.values[entries]
    # XᵀX is non-negative, so a weight needs a co-occurrence with the targets above λ₁.
    merged_targets = make_csr_matrix(CsrPattern(indptr[[0, -1]], by_item.indices), by_item.values)
    candidates = np.flatnonzero(
        multiply_to_dense(merged_targets, by_user, item_count)[0] > problem.l1
    )
    return _RegressionBlock(
        start, candidates, create_aligned_matrix(item_count, lane_count), residuals
    )


@inline_kernel
def _shuffle_items(items: np.ndarray, rng_state: np.ndarray) -> None:
    for index in range(1, len(items)):
        swap_index = scale_to_range(draw_bits(rng_state), index + 1)
        items[index], items[swap_index] = items[swap_index], items[index]


@inline_kernel
def _update_coordinate(problem: _Problem, block: _RegressionBlock, item: int) -> float32:
    """Minimize over the weights of one source item, and return their squared change."""
    by_item, _, squared_norms, reg, l1 = problem
    start, _, weights, residuals = block
    old_weights = load_row(weights, item)
    correlation = multiply_row(by_item, item, residuals) + squared_norms[item] * old_weights - l1
    store_row(weights, item, max(correlation, ZERO) * (float32(1) / (squared_norms[item] + reg)))
    if start <= item < start + len(weights[item].elements):
        weights[item].elements[item - start] = 0
    step = load_row(weights, item) - old_weights
    squared_change = compute_dot(step, step)
    if squared_change > 0:
        for index in get_row_range(by_item, item):
            user = by_item.indices[index]
            store_row(residuals, user, load_row(residuals, user) - by_item.values[index] * step)
    return squared_change


@kernel
def _run_pass(
    problem: _Problem,
    block: _RegressionBlock,
    items: np.ndarray,
    rng_state: np.ndarray,
    tolerance: float,
) -> int:
    """Update the weights of `items` once, and move the unconverged items to the front.

    Returns:
        The number of unconverged items, or 0 if no change exceeds `tolerance`.
    """
    _shuffle_items(items, rng_state)  # cyclic order converges far more slowly on correlated items
    active_count, max_squared_change = 0, ZERO
    for index, item in enumerate(items):
        squared_change = _update_coordinate(problem, block, item)
        max_squared_change = max(max_squared_change, squared_change)
        if squared_change > (tolerance / 10) ** 2:
            items[index], items[active_count] = items[active_count], item
            active_count += 1
    return active_count if max_squared_change > tolerance**2 else 0


def _run_coordinate_descent(
    problem: _Problem,
    block: _RegressionBlock,
    tolerance: float,
    check_cancelled: Callable[[], None],
) -> None:
    """Iterate over the active set. When it converges, verify with a pass over all candidates."""
    rng_state, items = np.zeros(2, np.uint64), block.candidates
    for _ in range(_MAX_PASSES):
        active_count = _run_pass(problem, block, items, rng_state, tolerance)
        check_cancelled()
        if not active_count and len(items) == len(block.candidates):
            return
        items = items[:active_count] if active_count else block.candidates


@kernel
def _select_top_weights(
    block: _RegressionBlock, candidate_buffer: np.ndarray, top_entries: np.ndarray
) -> None:
    """Store each regression's largest weights, as packed entries, in a row of `top_entries`."""
    for lane in range(len(top_entries)):
        size, threshold = 0, ZERO
        for item in block.candidates:
            weight = block.weights[item].elements[lane]
            if weight > 0 and weight >= threshold:
                size, threshold = push_candidate(
                    candidate_buffer,
                    size,
                    top_entries.shape[1],
                    pack_entry(item, weight),
                    threshold,
                )
        select_best_entries(candidate_buffer, size, top_entries[lane])


class SLIMParams(Settings):
    reg: Regularization = Field(200, description="λ, the L2 penalty")
    l1: Regularization = Field(0.5, description="λ₁, the L1 penalty, which induces sparsity")
    neighbours: NeighborCount = Field(300, description="the maximum number of weights per item")
    tolerance: float = Field(1e-3, ge=1e-6, le=1, description="stop when no weight changes by more")


class SLIM(SinglePassMethod[SLIMParams]):
    label = "SLIM"
    Params = SLIMParams
    grid = {"reg": [50, 200, 800], "l1": [0.5, 4]}

    def fit_ranker(self, report_progress: ProgressCallback) -> TopKItemWeights:
        params, (user_count, item_count) = self.params, self.train.shape
        by_user = make_weighted_csr(self.train)
        by_item = transpose_matrix(by_user, item_count, self.threads)
        squared_norms = np.bincount(
            by_user.indices, get_weights_or_ones(self.train) ** 2, item_count
        )
        penalties = float32(params.reg), float32(params.l1)
        problem = _Problem(by_item, by_user, squared_norms.astype(float32), *penalties)
        if _has_few_items(self.train):
            problem = _reduce_by_cholesky(problem)
        is_sparse = len(self.train) < _LOW_DENSITY * user_count * item_count
        lane_count = _NARROW_BLOCK_WIDTH if is_sparse else BLOCK_WIDTH
        shape = item_count, min(params.neighbours, item_count)
        sources, weights = np.empty(shape, np.int32), np.empty(shape, float32)

        @flush_denormals()
        def solve_block(start: int) -> None:
            stop = min(start + lane_count, item_count)
            block = _create_block(problem, start, stop, lane_count)
            _run_coordinate_descent(
                problem, block, params.tolerance, partial(report_progress, start / item_count)
            )
            top_entries = np.empty_like(sources[start:stop], np.uint64)
            _select_top_weights(block, create_candidate_buffer(shape[1]), top_entries)
            unpack_entries(top_entries, TopKResult(sources[start:stop], weights[start:stop]))

        map_in_threads(solve_block, range(0, item_count, lane_count), self.threads)
        return TopKItemWeights.from_top_k(TopKResult(sources, weights), self.threads)

    @classmethod
    def seconds(cls, params: SLIMParams, train: Pairs) -> float:
        return 1e-9 * min(len(train), train.item_count**2) * train.item_count + 1e-7 * len(train)

    @classmethod
    def memory(cls, params: SLIMParams, train: Pairs) -> float:
        weight_count = min(params.neighbours, train.item_count) * train.item_count
        cholesky_bytes = 40 * train.item_count**2 if _has_few_items(train) else 0
        return 18 * weight_count + 512 * sum(train.shape) + 16 * len(train) + cholesky_bytes
