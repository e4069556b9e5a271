"""The history item factors W of SVD++ and FISM, whose user vector sums the rows of I_u in W.

Updating all those rows in every step would be slow. Each sampled user therefore gets a batch of
USER_BATCH_SIZE steps. They all use the user vector from the start of the batch, and the W rows are
updated and regularized once for each batch.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import float32
from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.aligned_matrix import AlignedMatrix, create_aligned_matrix, get_array_view
from cofipoints.kernels.float_math import ONE, ZERO
from cofipoints.kernels.interaction_graph import InteractionGraph
from cofipoints.kernels.jit import inline_kernel
from cofipoints.kernels.sampling import BLOCK_SIZE, SampledSets
from cofipoints.kernels.simd import SimdRow, broadcast_row, load_row, store_row
from cofipoints.models.base import Fraction
from cofipoints.models.sgd.shared.base import SGD, SGDParams
from cofipoints.models.sgd.shared.gradient_updates import (
    UpdateCoefficients,
    UpdateParams,
    apply_sgd_update,
)
from cofipoints.ranking.factors import Factors

USER_BATCH_SIZE = 32


class UserBatchBuffers(NamedTuple):
    """The shared matrix W, and one thread's buffers for a block of user batches."""

    W: AlignedMatrix
    exponent: float32
    positives: np.ndarray  # the item of step k of batch s, at [k, s]
    negatives: np.ndarray
    target_gradients: AlignedMatrix  # row k: step k's contribution to the gradient of W


@inline_kernel
def copy_sampled_items(sets: SampledSets, out: np.ndarray) -> None:
    """Copy each step's sampled item to `out`, before the next sample overwrites it."""
    for s in range(BLOCK_SIZE):
        out[s] = sets.indices[0, s]


@inline_kernel
def compute_history_scale(buffers: UserBatchBuffers, count: int) -> float32:
    """Return count^-exponent, the multiplier of a sum of `count` rows of W, or 0 for no rows."""
    return float32(count) ** -buffers.exponent if count > 0 else ZERO


@inline_kernel
def compute_history_coefficients(W: AlignedMatrix, params: UpdateParams) -> UpdateCoefficients:
    """Return the update coefficients of W. It has no bias, so its last two lanes stay 0."""
    decay = ONE - params.factor_rate * params.alpha
    return UpdateCoefficients(
        broadcast_row(W, decay, ONE, ONE), broadcast_row(W, params.factor_rate, ZERO, ZERO)
    )


@inline_kernel
def sum_history_rows(W: AlignedMatrix, graph: InteractionGraph, user: int) -> SimdRow:
    """Return the sum of the W rows of the user's items."""
    indptr, items = graph.user_items
    total = broadcast_row(W, ZERO, ZERO, ZERO)
    for offset in range(indptr[user], indptr[user + 1]):
        total += load_row(W, items[offset])
    return total


@inline_kernel
def update_history_rows(
    W: AlignedMatrix,
    coeffs: UpdateCoefficients,
    graph: InteractionGraph,
    user: int,
    gradient: SimdRow,
) -> None:
    """Apply one SGD update with `gradient` to the W row of each of the user's items."""
    indptr, items = graph.user_items
    for offset in range(indptr[user], indptr[user + 1]):
        store_row(
            W, items[offset], apply_sgd_update(coeffs, load_row(W, items[offset]), ONE, gradient)
        )


@inline_kernel
def revert_target_update(
    buffers: UserBatchBuffers, coeffs: UpdateCoefficients, k: int, s: int
) -> None:
    """Revert step k's update of the W row of its target, which its user vector excludes."""
    target = buffers.positives[k, s]
    store_row(
        buffers.W,
        target,
        load_row(buffers.W, target) + coeffs.learning_rate * load_row(buffers.target_gradients, k),
    )


class HistoryParams(SGDParams):
    exponent: Fraction = Field(
        0.5, description="the sum of n rows of W is divided by n to this power"
    )

    def compute_history_vectors(self, pairs: Pairs, W: np.ndarray) -> np.ndarray:
        """Return ΣW / count^exponent over each user's items, with one row for each user."""
        vectors = pairs.to_csr() @ W
        vectors /= np.maximum(pairs.user_degrees, 1)[:, None] ** self.exponent
        return vectors


@dataclass(eq=False)
class HistoryFactors(Factors, kind="history-factors", keys=(*Factors.storage_keys, "history_rows")):
    """Factors with the matrix W, for fold-in. Format 1 model files load as `Factors`, without W."""

    history_rows: np.ndarray

    def fits(self, users: int, items: int) -> bool:
        return super().fits(users, items) and self.history_rows.shape == self.items.shape


class HistoryModel[H: HistoryParams](SGD[H]):
    """A latent factor model with history item factors W."""

    logistic = False
    steps_per_block = BLOCK_SIZE * USER_BATCH_SIZE
    matrix_copy_count = 7
    bytes_per_pair = 22

    def __init__(self, params: H, train: Pairs, seed: int, threads: int = 1) -> None:
        super().__init__(params, train, seed, threads)
        self.W = self._create_random_matrix(train.item_count)
        item_buffers = np.zeros((threads, 2, USER_BATCH_SIZE, BLOCK_SIZE), np.uint32)
        self.batch_buffers = [
            UserBatchBuffers(
                self.W,
                float32(params.exponent),
                positives,
                negatives,
                create_aligned_matrix(USER_BATCH_SIZE, params.factors + 2),
            )
            for positives, negatives in item_buffers
        ]

    def ranker(self) -> HistoryFactors:
        users = self.params.compute_history_vectors(self.train, get_array_view(self.W))
        users += get_array_view(self.matrices.U)
        factor_count, V = self.params.factors, get_array_view(self.matrices.V)
        return HistoryFactors(
            users[:, :factor_count],
            V[:, :factor_count],
            users[:, -2],
            V[:, -1],
            get_array_view(self.W)[:, :factor_count],
        )
