"""Weighted least squares for each row of a factor matrix, by preconditioned conjugate gradients.

A row x solves (D + Σ (c - 1) v vᵀ) x = Σ c v, summed over the fixed rows v of its pairs. D is the
Gram matrix of the fixed factors plus λI, and must be diagonal.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import float32

from cofipoints.kernels.aligned_matrix import AlignedMatrix, create_aligned_matrix, get_array_view
from cofipoints.kernels.float_math import ONE, ZERO
from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.kernels.jit import inline_kernel, kernel
from cofipoints.kernels.simd import SimdRow, compute_dot, load_row, prefetch_row, store_row

_TOLERANCE = float32(1e-10)  # on the squared residual, relative to its initial value
_PREFETCH_DISTANCE = 8  # in pairs


class FactorSide(NamedTuple):
    """The user or item factors, with the pairs of each row and their weights (empty for none)."""

    factors: AlignedMatrix
    pattern: CsrPattern
    weights: np.ndarray


@inline_kernel
def _get_excess_confidence(side: FactorSide, pair: int, alpha: float32) -> float32:
    """Return c - 1 for a pair, where `alpha` is `confidence` - 1."""
    return alpha * side.weights[pair] if len(side.weights) else alpha


@inline_kernel
def _compute_residual(
    side: FactorSide, fixed: AlignedMatrix, diagonal: SimdRow, alpha: float32, row: int
) -> SimdRow:
    (indptr, indices), x = side.pattern, load_row(side.factors, row)
    total = ZERO - diagonal * x
    for pair in range(indptr[row], indptr[row + 1]):
        prefetch_row(fixed, indices[min(pair + _PREFETCH_DISTANCE, len(indices) - 1)])
        v, excess = load_row(fixed, indices[pair]), _get_excess_confidence(side, pair, alpha)
        total += (ONE + excess - excess * compute_dot(v, x)) * v
    return total


@inline_kernel
def _apply_system_matrix(
    side: FactorSide, fixed: AlignedMatrix, diagonal: SimdRow, alpha: float32, row: int, x: SimdRow
) -> SimdRow:
    (indptr, indices), total = side.pattern, diagonal * x
    for pair in range(indptr[row], indptr[row + 1]):
        v = load_row(fixed, indices[pair])
        total += (_get_excess_confidence(side, pair, alpha) * compute_dot(v, x)) * v
    return total


@kernel
def _solve_rows(
    side: FactorSide,
    fixed: AlignedMatrix,
    diagonals: AlignedMatrix,
    alpha: float32,
    step_count: int,
    start: int,
    stop: int,
) -> None:
    diagonal = load_row(diagonals, 0)
    preconditioner = ONE / diagonal
    for row in range(start, stop):
        x = load_row(side.factors, row)
        residual = _compute_residual(side, fixed, diagonal, alpha, row)
        direction = preconditioner * residual
        squared_norm = compute_dot(residual, direction)
        threshold = squared_norm * _TOLERANCE
        for _ in range(step_count):
            if not squared_norm > threshold:
                break
            product = _apply_system_matrix(side, fixed, diagonal, alpha, row, direction)
            step_size = squared_norm / compute_dot(direction, product)
            x += step_size * direction
            residual -= step_size * product
            previous_norm = squared_norm
            squared_norm = compute_dot(residual, preconditioner * residual)
            direction = preconditioner * residual + (squared_norm / previous_norm) * direction
        store_row(side.factors, row, x)


def create_solver(
    reg: float, confidence: float, side: FactorSide, fixed: AlignedMatrix, gram_diagonal: np.ndarray
) -> Callable[[int, int, int], None]:
    """Return a function of (step_count, start, stop) that updates these rows of `side` in place.

    Args:
        reg: λ.
        confidence: The c of a pair with the weight 1.
        side: The factors to update.
        fixed: The factors of the other side.
        gram_diagonal: The diagonal of the Gram matrix of `fixed`.
    """
    diagonals = create_aligned_matrix(1, len(gram_diagonal))
    get_array_view(diagonals)[0, : len(gram_diagonal)] = np.maximum(gram_diagonal, 0)
    get_array_view(diagonals)[0] += reg
    return partial(_solve_rows, side, fixed, diagonals, float32(confidence - 1))
