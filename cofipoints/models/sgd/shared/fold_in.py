"""Fold-in: fits the rows of new users by SGD on the method's loss, with the item factors fixed.

The loss is then convex in the user's row, so the learning rate is limited only by the norms of the
item rows, and the mean of the second half of the iterates is close to the minimum. A step samples
one set of the user's items and 16 catalog items. All users get the same random sequence.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, uint32

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.aligned_matrix import AlignedMatrix, create_aligned_matrix, get_array_view
from cofipoints.kernels.float_math import ONE, ZERO, compute_sigmoid, flush_denormals
from cofipoints.kernels.jit import inline_kernel, kernel
from cofipoints.kernels.random import hash_counter, scale_to_range
from cofipoints.kernels.simd import (
    SimdRow,
    broadcast_row,
    compute_dot,
    load_row,
    prefetch_row,
    store_row,
)
from cofipoints.models.fold_in_utils import NO_WEIGHTS, cache_per_model
from cofipoints.ranking.factors import Factors

_STEP_COUNT = 2048
_NEGATIVES_PER_STEP = 16
_LOGISTIC_RATE, _SQUARED_LOSS_RATE = 8, 0.5  # learning rates for rows of unit norm


class FoldInLoss(NamedTuple):
    """The expected loss of one training step, as a function of the user's row.

    Attributes:
        alpha: The L2 coefficient of the user's factors.
        beta: The L2 coefficient of the user's bias.
        set_size: The number of observed items whose scores are averaged.
        pairwise: Whether the loss is on the score difference of that set and an unobserved item.
        rho: For a pointwise loss, the weight of the unobserved items.
        logistic: True for the logistic loss, false for the squared loss.
    """

    alpha: float
    beta: float
    set_size: int = 1
    pairwise: bool = True
    rho: float = 0.0
    logistic: bool = True


class _FixedItems(NamedTuple):
    V: AlignedMatrix
    sampled_items: np.ndarray  # a cycled permutation of the catalog, one row for each step
    mean_squared_norm: float32  # of the rows of V


class _UserHistory(NamedTuple):
    """The observed items of one user, and the sampling buffers."""

    items: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray  # a permutation of the offsets in `items`, shuffled by sampling
    is_unobserved: np.ndarray  # a boolean mask over the catalog


@cache_per_model
def _prepare_items(trained: Factors) -> _FixedItems:
    item_count, factor_count = trained.items.shape
    V = create_aligned_matrix(item_count, factor_count + 2)
    view = get_array_view(V)
    view[:, :factor_count], view[:, -2], view[:, -1] = trained.items, 1, trained.item_biases
    order = np.random.default_rng(0).permutation(item_count).astype(uint32)
    mean_squared_norm = 1 + np.einsum("if,if->i", trained.items, trained.items).mean()
    return _FixedItems(
        V, np.resize(order, (_STEP_COUNT + 1, _NEGATIVES_PER_STEP)), float32(mean_squared_norm)
    )


@inline_kernel
def _sample_positive_set(
    V: AlignedMatrix, user: _UserHistory, size: int, step: int
) -> tuple[SimdRow, float32]:
    """Return the mean row and mean weight of `size` items, by a partial Fisher-Yates shuffle."""
    total, weight, offsets = broadcast_row(V, ZERO, ZERO, ZERO), ZERO, user.offsets
    for k in range(size):
        swap_index = k + scale_to_range(hash_counter(uint32(0), step * size + k), len(offsets) - k)
        offsets[k], offsets[swap_index] = offsets[swap_index], offsets[k]
        total += load_row(V, user.items[offsets[k]])
        weight += user.weights[offsets[k]] if len(user.weights) else ONE
    return total * (ONE / float32(size)), weight / float32(size)


@inline_kernel
def _apply_link(loss: FoldInLoss, score: SimdRow) -> SimdRow:
    return compute_sigmoid(score) if loss.logistic else score


@inline_kernel
def _get_negative_weight(V: AlignedMatrix, user: _UserHistory) -> float:
    """Return the weight of a sampled negative, corrected for the rejection of observed items."""
    return len(V) / (max(len(V) - len(user.items), 1) * _NEGATIVES_PER_STEP)


@inline_kernel
def _compute_gradient(
    items: _FixedItems,
    loss: FoldInLoss,
    user: _UserHistory,
    row: SimdRow,
    step: int,
    scratch: AlignedMatrix,
) -> SimdRow:
    """Return the stochastic gradient at `row`. `scratch` has one lane for each sampled item."""
    V, sampled_items = items.V, items.sampled_items[step]
    positive_mean, weight = _sample_positive_set(V, user, min(loss.set_size, len(user.items)), step)
    for k in range(_NEGATIVES_PER_STEP):
        prefetch_row(V, items.sampled_items[step + 1, k])
        scratch[0].elements[k] = compute_dot(row, load_row(V, sampled_items[k]))
    score, scores = compute_dot(row, positive_mean), load_row(scratch, 0)
    negative_weight = _get_negative_weight(V, user)
    if loss.pairwise:
        store_row(scratch, 0, negative_weight * (ONE - _apply_link(loss, score - scores)))
    else:
        store_row(scratch, 0, negative_weight * loss.rho * _apply_link(loss, scores))
    gradient, score_gradient_sum = broadcast_row(V, ZERO, ZERO, ZERO), ZERO
    for k in range(_NEGATIVES_PER_STEP):
        score_gradient = scratch[0].elements[k] if user.is_unobserved[sampled_items[k]] else ZERO
        gradient += score_gradient * load_row(V, sampled_items[k])
        score_gradient_sum += score_gradient
    if loss.pairwise:
        return gradient - score_gradient_sum * positive_mean
    return gradient + weight * (1 - loss.rho) * (_apply_link(loss, score) - ONE) * positive_mean


@inline_kernel
def _minimize_loss(
    items: _FixedItems,
    loss: FoldInLoss,
    user: _UserHistory,
    fixed_row: SimdRow,
    user_weight: float32,
    scratch: AlignedMatrix,
) -> SimdRow:
    """Return the user's row: `fixed_row` plus the fitted, regularized part."""
    V, squared_norm = items.V, items.mean_squared_norm
    trainable_mask = broadcast_row(V, ONE, ZERO if loss.pairwise else ONE, ZERO)
    for item in user.items:
        squared_norm += compute_dot(
            trainable_mask * load_row(V, item), load_row(V, item)
        ) / float32(len(user.items))
    learning_rate = (_LOGISTIC_RATE if loss.logistic else _SQUARED_LOSS_RATE) / (
        squared_norm * max(1, _get_negative_weight(V, user))
    )
    # The implicit (proximal) form of weight decay is stable for any regularization coefficient.
    decay = trainable_mask / (
        ONE + learning_rate / user_weight * broadcast_row(V, loss.alpha, loss.beta, ZERO)
    )
    fitted = total = broadcast_row(V, ZERO, ZERO, ZERO)
    for step in range(_STEP_COUNT):
        fitted = decay * (
            fitted
            - learning_rate
            * _compute_gradient(items, loss, user, fixed_row + fitted, step, scratch)
        )
        if step >= _STEP_COUNT // 2:
            total += fitted
    return fixed_row + total * (2 / _STEP_COUNT)


@kernel
def _fit_rows(
    U: AlignedMatrix,
    items: _FixedItems,
    loss: FoldInLoss,
    indptr: np.ndarray,
    histories: _UserHistory,
    user_weights: np.ndarray,
    scratch: AlignedMatrix,
) -> None:
    history_items, weights, offsets, is_unobserved = histories
    for u in range(len(U)):
        row_start, row_end = indptr[u], indptr[u + 1]
        user = _UserHistory(
            history_items[row_start:row_end],
            weights[row_start:row_end],
            offsets[: row_end - row_start],
            is_unobserved,
        )
        for offset, item in enumerate(user.items):
            offsets[offset], is_unobserved[item] = offset, False
        if len(user.items):
            store_row(
                U, u, _minimize_loss(items, loss, user, load_row(U, u), user_weights[u], scratch)
            )
        for item in user.items:
            is_unobserved[item] = True


def fit_user_factors(
    trained: Factors,
    history: Pairs,
    loss: FoldInLoss,
    *,
    fixed_factors: np.ndarray | float = 0,
    user_weights: np.ndarray | float = 1,
    weights: np.ndarray = NO_WEIGHTS,
) -> Factors:
    """Return a ranker with one fitted user for each row of `history`.

    Args:
        trained: The model whose item factors are fixed.
        history: The observed items of the new users.
        loss: The loss to minimize.
        fixed_factors: An unregularized offset of the user factors: a scalar or one row per user.
        user_weights: The multiplier of each user's loss.
        weights: The multiplier of each observed pair's loss, or an empty array.
    """
    factor_count = trained.items.shape[1]
    U = create_aligned_matrix(history.user_count, factor_count + 2)
    get_array_view(U)[:, :factor_count], get_array_view(U)[:, -1] = fixed_factors, 1
    offsets = np.empty(history.user_degrees.max(initial=0), uint32)
    histories = _UserHistory(history.items, weights, offsets, np.ones(history.item_count, bool))
    with flush_denormals():
        _fit_rows(
            U,
            _prepare_items(trained),
            loss,
            history.user_items.indptr,
            histories,
            np.full(len(U), user_weights, float32),
            create_aligned_matrix(1, _NEGATIVES_PER_STEP),
        )
    return trained.with_users(get_array_view(U)[:, :factor_count], get_array_view(U)[:, -2])
