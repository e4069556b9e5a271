"""Compiled SGD update primitives.

Biases are stored in the rows: U = [factors, b_u, 1] and V = [factors, 1, b_i]. One inner product
then gives the score, and one store updates both the factors and the bias of a row.

A block of steps runs in stages. A stage first computes the score gradients (the derivatives of the
loss by the score) of all its steps, and then applies their updates to reloaded rows. A score
gradient is thus at most one stage stale, and the sigmoid runs on full SIMD vectors. Wide rows are
updated one column block at a time, which gives the same result without register spills.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from cofipoints.kernels.aligned_matrix import LANES, AlignedMatrix
from cofipoints.kernels.column_blocks import count_column_blocks, get_column_block
from cofipoints.kernels.float_math import ONE, ZERO, compute_sigmoid
from cofipoints.kernels.jit import inline_kernel
from cofipoints.kernels.sampling import BLOCK_SIZE, SampleBuffer, SampledSets
from cofipoints.kernels.simd import SimdRow, broadcast_row, load_row, prefetch_row, store_row

_MAX_NARROW_WIDTH = 64  # in float32 elements
_LaneCoefficients = tuple[float32, float32]  # the decay and the learning rate of one lane


class UpdateParams(NamedTuple):
    """The learning rates γ and the L2 coefficients of the factors (α) and the bias (β)."""

    factor_rate: float32
    bias_rate: float32
    alpha: float32
    beta: float32


class FactorMatrices(NamedTuple):
    """The user matrix U, the item matrix V, and the update parameters of each."""

    U: AlignedMatrix
    V: AlignedMatrix
    user_params: UpdateParams
    item_params: UpdateParams


class UpdateCoefficients(NamedTuple):
    """The update θ ← θ - γ(gradient + αθ), as θ ← decay·θ - learning_rate·gradient."""

    decay: SimdRow
    learning_rate: SimdRow


@inline_kernel
def _is_wide(matrix: AlignedMatrix) -> bool:
    return len(matrix[0].elements) > _MAX_NARROW_WIDTH


@inline_kernel
def count_stages(matrix: AlignedMatrix) -> int:
    """Return the stage count of a block: higher for wide rows, so two stages fit in the cache."""
    if len(matrix[0].elements) > 2 * _MAX_NARROW_WIDTH:
        return 32
    return 16 if _is_wide(matrix) else 4


@inline_kernel
def get_stage_steps(matrix: AlignedMatrix, stage_index: int) -> range:
    """Return the step indices of stage `stage_index`."""
    stage_length = BLOCK_SIZE // count_stages(matrix)
    return range(stage_index * stage_length, (stage_index + 1) * stage_length)


@inline_kernel
def prefetch_rows(
    U: AlignedMatrix, V: AlignedMatrix, samples: SampleBuffer, sets: SampledSets, s: int
) -> None:
    """Prefetch the user row and the item rows of the step one stage after step s."""
    if _is_wide(U):
        prefetch_step = (s + BLOCK_SIZE // count_stages(U)) % BLOCK_SIZE
        prefetch_row(U, samples.users[prefetch_step])
        for k in range(len(sets.indices)):
            prefetch_row(V, sets.indices[k, prefetch_step])


@inline_kernel
def prefetch_group_rows(U: AlignedMatrix, samples: SampleBuffer, s: int) -> None:
    """Prefetch the rows of the group users of the step one stage after step s."""
    if _is_wide(U):
        for k in range(len(samples.group_users.indices)):
            prefetch_row(
                U, samples.group_users.indices[k, (s + BLOCK_SIZE // count_stages(U)) % BLOCK_SIZE]
            )


@inline_kernel
def compute_update_coefficients(
    matrices: FactorMatrices, has_biases: bool = True
) -> tuple[UpdateCoefficients, UpdateCoefficients]:
    """Return the coefficients of U and V. Neither changes the lane that holds the constant 1."""
    U, V, user, item = matrices
    user_factor = ONE - user.factor_rate * user.alpha, user.factor_rate
    item_factor = ONE - item.factor_rate * item.alpha, item.factor_rate
    user_bias = ONE - user.bias_rate * user.beta, user.bias_rate
    item_bias = ONE - item.bias_rate * item.beta, item.bias_rate
    user_tail = (user_bias, (ONE, ZERO)) if has_biases else (user_factor, user_factor)
    item_tail = ((ONE, ZERO), item_bias) if has_biases else (item_factor, item_factor)
    return (
        _broadcast_coefficients(U, user_factor, *user_tail),
        _broadcast_coefficients(V, item_factor, *item_tail),
    )


@inline_kernel
def _broadcast_coefficients(
    matrix: AlignedMatrix,
    factor: _LaneCoefficients,
    next_to_last: _LaneCoefficients,
    last: _LaneCoefficients,
) -> UpdateCoefficients:
    return UpdateCoefficients(
        broadcast_row(matrix, factor[0], next_to_last[0], last[0]),
        broadcast_row(matrix, factor[1], next_to_last[1], last[1]),
    )


@inline_kernel
def prepare_column_block(
    matrices: FactorMatrices, column_block: int
) -> tuple[AlignedMatrix, AlignedMatrix, UpdateCoefficients, UpdateCoefficients]:
    """Return a column block of U and of V, and their coefficients. Lanes update independently."""
    U, V = get_column_block(matrices.U, column_block), get_column_block(matrices.V, column_block)
    block_matrices = FactorMatrices(U, V, matrices.user_params, matrices.item_params)
    user_coeffs, item_coeffs = compute_update_coefficients(
        block_matrices, column_block == count_column_blocks(matrices.U) - 1
    )
    return U, V, user_coeffs, item_coeffs


@inline_kernel
def apply_sgd_update(
    coeffs: UpdateCoefficients, row: SimdRow, score_gradient: float32, direction: SimdRow
) -> SimdRow:
    """Return `row` after an SGD step with the gradient `score_gradient * direction`."""
    return coeffs.decay * row - (coeffs.learning_rate * score_gradient) * direction


@inline_kernel
def compute_score_gradients(
    samples: SampleBuffer, k: int, stage: range, target: float32, logistic: bool
) -> None:
    """Replace the stage's scores in `samples.score_gradients[k]` with weighted loss derivatives."""
    for s in range(stage.start, stage.stop, LANES):
        scores = load_row(samples.score_gradients[k], s)
        score_gradients = (compute_sigmoid(scores) if logistic else scores) - target
        store_row(
            samples.score_gradients[k], s, score_gradients * load_row(samples.sample_weights, s)
        )


@inline_kernel
def get_member_weight(sets: SampledSets, s: int) -> float32:
    """Return 1 / |set| for the set of step s."""
    return ONE if len(sets.indices) == 1 else sets.member_weights[s]


@inline_kernel
def compute_set_mean(matrix: AlignedMatrix, sets: SampledSets, s: int) -> SimdRow:
    """Return the mean row of the set of step s."""
    total = load_row(matrix, sets.indices[0, s])
    for k in range(1, len(sets.indices)):
        if k < sets.sizes[s]:
            total += load_row(matrix, sets.indices[k, s])
    return total * get_member_weight(sets, s)


@inline_kernel
def update_set_rows(
    matrix: AlignedMatrix,
    coeffs: UpdateCoefficients,
    sets: SampledSets,
    s: int,
    score_gradient: float32,
    direction: SimdRow,
) -> None:
    """Update each member's row with 1 / |set| of the gradient and the full regularization."""
    score_gradient *= get_member_weight(sets, s)
    for k in range(len(sets.indices)):
        if k == 0 or k < sets.sizes[s]:
            member = sets.indices[k, s]
            store_row(
                matrix,
                member,
                apply_sgd_update(coeffs, load_row(matrix, member), score_gradient, direction),
            )


@inline_kernel
def _get_group_user_weight(samples: SampleBuffer, s: int, fusion: float32) -> float32:
    """Return c_w = p / |G| of each other group user. The weights of G, u included, sum to 1."""
    return fusion / float32(np.int32(samples.group_users.sizes[s] + 1))


@inline_kernel
def compute_fused_user(U: AlignedMatrix, samples: SampleBuffer, s: int, fusion: float32) -> SimdRow:
    """Return Σ c_w·U_w over the group G of step s: its user and its `group_users`."""
    group_users, weight = samples.group_users, _get_group_user_weight(samples, s, fusion)
    total = (ONE - weight * float32(group_users.sizes[s])) * load_row(U, samples.users[s])
    for k in range(len(group_users.indices)):
        if k < group_users.sizes[s]:
            total += weight * load_row(U, group_users.indices[k, s])
    return total


@inline_kernel
def update_group_rows(
    U: AlignedMatrix,
    coeffs: UpdateCoefficients,
    samples: SampleBuffer,
    s: int,
    fusion: float32,
    score_gradient: float32,
    direction: SimdRow,
) -> float32:
    """Update the rows of `group_users`, and return the score gradient of the step's user."""
    group_users = samples.group_users
    member_gradient = score_gradient * _get_group_user_weight(samples, s, fusion)
    for k in range(len(group_users.indices)):
        if k < group_users.sizes[s]:
            member = group_users.indices[k, s]
            store_row(
                U, member, apply_sgd_update(coeffs, load_row(U, member), member_gradient, direction)
            )
    return score_gradient - member_gradient * float32(group_users.sizes[s])
