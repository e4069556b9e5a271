"""SVD++: MF whose user vector also sums the user's items.

Koren. Factorization Meets the Neighborhood: a Multifaceted Collaborative Filtering Model.
KDD, 2008.

r(u,i) = (U_u + ΣW / √count)·V_i + b_u + b_i, with the sum over I_u without i.
A step minimizes ½(r(u,i) - 1)² on an observed item, or ½r(u,j)² on an unobserved one.
"""

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.float_math import ONE, ZERO
from cofipoints.kernels.interaction_graph import InteractionGraph
from cofipoints.kernels.jit import kernel
from cofipoints.kernels.sampling import (
    BLOCK_SIZE,
    SampleBuffer,
    is_selected,
    sample_negatives,
    sample_positives,
    sample_users,
)
from cofipoints.kernels.simd import broadcast_row, compute_dot, load_row, store_row
from cofipoints.models.sgd.shared.fold_in import fit_user_factors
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
from cofipoints.models.sgd.shared.pointwise_updates import PointwiseParams
from cofipoints.ranking.factors import Factors
from cofipoints.ranking.ranker import Ranker

_FOLD_IN_ALPHA_MULTIPLIER = 10  # W predicts most of a new user; U only corrects the residual


@kernel
def _train_blocks(
    matrices: FactorMatrices,
    buffers: UserBatchBuffers,
    graph: InteractionGraph,
    samples: SampleBuffer,
    rho: float,
    start_block: int,
    stop_block: int,
) -> None:
    U, V, W = matrices.U, matrices.V, buffers.W
    (user_coeffs, item_coeffs), history_coeffs = (
        compute_update_coefficients(matrices),
        compute_history_coefficients(W, matrices.item_params),
    )
    for block in range(start_block, stop_block):
        sample_users(samples, graph, block)
        positive_count = 0  # positive steps in each batch; the others are negative steps
        for k in range(USER_BATCH_SIZE):
            if is_selected(block * USER_BATCH_SIZE + k, rho):
                sample_negatives(samples, graph, samples.unobserved)
                copy_sampled_items(samples.unobserved, buffers.negatives[k - positive_count])
            else:
                sample_positives(samples, graph, samples.items)
                copy_sampled_items(samples.items, buffers.positives[positive_count])
                positive_count += 1
        for s in range(BLOCK_SIZE):
            u, history_length = samples.users[s], samples.row_lengths[s]
            updated_user = initial_user = load_row(U, u)
            history_sum, gradient = (
                sum_history_rows(W, graph, u),
                broadcast_row(W, ZERO, ZERO, ZERO),
            )
            scale = compute_history_scale(buffers, history_length - 1)
            for k in range(positive_count):
                i = buffers.positives[k, s]
                user, item = initial_user + scale * (history_sum - load_row(W, i)), load_row(V, i)
                score_gradient = compute_dot(user, item) - ONE
                store_row(V, i, apply_sgd_update(item_coeffs, item, score_gradient, user))
                store_row(buffers.target_gradients, k, (score_gradient * scale) * item)
                gradient += (score_gradient * scale) * item
                updated_user = apply_sgd_update(user_coeffs, updated_user, score_gradient, item)
            scale = compute_history_scale(buffers, history_length)
            user = initial_user + scale * history_sum
            for k in range((USER_BATCH_SIZE - positive_count) * samples.unobserved.sizes[s]):
                j = buffers.negatives[k, s]
                item = load_row(V, j)
                score_gradient = compute_dot(user, item)
                store_row(V, j, apply_sgd_update(item_coeffs, item, score_gradient, user))
                gradient += (score_gradient * scale) * item
                updated_user = apply_sgd_update(user_coeffs, updated_user, score_gradient, item)
            store_row(U, u, updated_user)
            update_history_rows(W, history_coeffs, graph, u, gradient)
            for k in range(positive_count):
                revert_target_update(buffers, history_coeffs, k, s)


class SVDppParams(PointwiseParams, HistoryParams):
    pass


class SVDpp(HistoryModel[SVDppParams]):
    label = "SVD++"
    Params = SVDppParams
    step_nanoseconds = 17

    def run_blocks(self, first: int, last: int, thread: int) -> None:
        _train_blocks(
            self.matrices,
            self.batch_buffers[thread],
            self.train.graph,
            self.sample_buffers[thread],
            self.params.rho,
            first,
            last,
        )

    @classmethod
    def fold_in(cls, params: SVDppParams, trained: Ranker, history: Pairs) -> Factors:
        if not isinstance(trained, HistoryFactors):
            return super().fold_in(params, trained, history)
        loss = params.get_fold_in_loss()
        loss = loss._replace(alpha=loss.alpha * _FOLD_IN_ALPHA_MULTIPLIER, logistic=False)
        return fit_user_factors(
            trained,
            history,
            loss,
            fixed_factors=params.compute_history_vectors(history, trained.history_rows),
        )
