"""FISMauc: a user vector is a sum of history item factors; the loss is pairwise and squared.

Kabbur, Ning and Karypis. FISM: Factored Item Similarity Models for Top-N Recommender Systems.
KDD, 2013.

A step samples i in I_u and an unobserved j, and minimizes ½(1 - (r(u,i) - r(u,j)))², where
r(u,x) = b_x + V_x·ΣW / count^exponent, with the sum over I_u without x.
"""

import numpy as np

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.aligned_matrix import get_array_view
from cofipoints.kernels.float_math import ONE, ZERO
from cofipoints.kernels.interaction_graph import InteractionGraph
from cofipoints.kernels.jit import kernel
from cofipoints.kernels.sampling import (
    BLOCK_SIZE,
    SampleBuffer,
    sample_negatives,
    sample_positives,
    sample_users,
)
from cofipoints.kernels.simd import broadcast_row, compute_dot, load_row, store_row
from cofipoints.models.sgd.shared.gradient_updates import (
    FactorMatrices,
    apply_sgd_update,
    compute_update_coefficients,
)
from cofipoints.models.sgd.shared.history_factors import (
    USER_BATCH_SIZE,
    HistoryFactors,
    HistoryModel,
    HistoryParams,
    UserBatchBuffers,
    compute_history_coefficients,
    compute_history_scale,
    copy_sampled_items,
    revert_target_update,
    sum_history_rows,
    update_history_rows,
)
from cofipoints.ranking.factors import Factors
from cofipoints.ranking.ranker import Ranker


@kernel
def _train_blocks(
    matrices: FactorMatrices,
    buffers: UserBatchBuffers,
    graph: InteractionGraph,
    samples: SampleBuffer,
    start_block: int,
    stop_block: int,
) -> None:
    U, V, W = matrices.U, matrices.V, buffers.W
    (_, item_coeffs), history_coeffs = (
        compute_update_coefficients(matrices),
        compute_history_coefficients(W, matrices.item_params),
    )
    for block in range(start_block, stop_block):
        sample_users(samples, graph, block)
        for k in range(USER_BATCH_SIZE):
            sample_positives(samples, graph, samples.items)
            copy_sampled_items(samples.items, buffers.positives[k])
            sample_negatives(samples, graph, samples.unobserved)
            copy_sampled_items(samples.unobserved, buffers.negatives[k])
        for s in range(BLOCK_SIZE):
            if not samples.unobserved.sizes[s]:
                continue
            u, history_length = samples.users[s], samples.row_lengths[s]
            initial_user = load_row(U, u)
            history_sum, gradient = (
                sum_history_rows(W, graph, u),
                broadcast_row(W, ZERO, ZERO, ZERO),
            )
            scale, full_scale = (
                compute_history_scale(buffers, history_length - 1),
                compute_history_scale(buffers, history_length),
            )
            full_user = initial_user + full_scale * history_sum
            for k in range(USER_BATCH_SIZE):
                i, j = buffers.positives[k, s], buffers.negatives[k, s]
                user, item, negative = (
                    initial_user + scale * (history_sum - load_row(W, i)),
                    load_row(V, i),
                    load_row(V, j),
                )
                score_gradient = compute_dot(user, item) - compute_dot(full_user, negative) - ONE
                store_row(V, i, apply_sgd_update(item_coeffs, item, score_gradient, user))
                store_row(V, j, apply_sgd_update(item_coeffs, negative, -score_gradient, full_user))
                store_row(buffers.target_gradients, k, (score_gradient * scale) * item)
                gradient += (score_gradient * scale) * item - (
                    score_gradient * full_scale
                ) * negative
            update_history_rows(W, history_coeffs, graph, u, gradient)
            for k in range(USER_BATCH_SIZE):
                revert_target_update(buffers, history_coeffs, k, s)


class FISMauc(HistoryModel[HistoryParams]):
    """In training, U has no factors: it holds only the constant 1 that multiplies b_i."""

    label = "FISMauc"
    Params = HistoryParams
    has_user_bias = False
    step_nanoseconds = 26

    def __init__(self, params: HistoryParams, train: Pairs, seed: int, threads: int = 1) -> None:
        super().__init__(params, train, seed, threads)
        get_array_view(self.matrices.U)[:, :-1] = 0

    def run_blocks(self, first: int, last: int, thread: int) -> None:
        _train_blocks(
            self.matrices,
            self.batch_buffers[thread],
            self.train.graph,
            self.sample_buffers[thread],
            first,
            last,
        )

    @classmethod
    def fold_in(cls, params: HistoryParams, trained: Ranker, history: Pairs) -> Factors:
        if not isinstance(trained, HistoryFactors):
            return super().fold_in(params, trained, history)
        users = params.compute_history_vectors(history, trained.history_rows)
        return trained.with_users(users, np.zeros(len(users), np.float32))
