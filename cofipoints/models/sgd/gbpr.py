"""GBPR: pairwise preference on user-sets.

Pan and Chen. GBPR: Group Preference Based Bayesian Personalized Ranking for One-Class
Collaborative Filtering. IJCAI, 2013.

A step samples i in I_u, a group G ⊆ U_i that contains u, and an unobserved j, and minimizes
-ln σ(p · mean over G of r(w,i) + (1 - p) · r(u,i) - r(u,j)).
"""

from numpy import float32
from pydantic import Field

from cofipoints.kernels.column_blocks import count_column_blocks
from cofipoints.kernels.float_math import ONE
from cofipoints.kernels.interaction_graph import CsrPattern, InteractionGraph
from cofipoints.kernels.jit import kernel
from cofipoints.kernels.sampling import (
    SampleBuffer,
    create_sample_buffer,
    sample_group_users,
    sample_negatives,
    sample_positives,
    sample_users,
)
from cofipoints.kernels.simd import compute_dot, load_row, store_row
from cofipoints.models.base import Fraction, SetSize
from cofipoints.models.sgd.cofiset import CofiSetParams
from cofipoints.models.sgd.shared.base import SGD
from cofipoints.models.sgd.shared.fold_in import FoldInLoss
from cofipoints.models.sgd.shared.gradient_updates import (
    FactorMatrices,
    apply_sgd_update,
    compute_fused_user,
    compute_score_gradients,
    count_stages,
    get_stage_steps,
    prefetch_group_rows,
    prefetch_rows,
    prepare_column_block,
    update_group_rows,
)


@kernel
def _train_blocks(
    matrices: FactorMatrices,
    graph: InteractionGraph,
    item_users: CsrPattern,
    samples: SampleBuffer,
    fusion: float32,
    start_block: int,
    stop_block: int,
) -> None:
    U, V, P, A, score_gradients = (
        matrices.U,
        matrices.V,
        samples.items,
        samples.unobserved,
        samples.score_gradients[0],
    )
    for block in range(start_block, stop_block):
        sample_users(samples, graph, block)
        sample_positives(samples, graph, P)
        sample_negatives(samples, graph, A)
        sample_group_users(samples, item_users)
        for stage_index in range(count_stages(U)):
            stage = get_stage_steps(U, stage_index)
            for s in stage:
                positive_score = compute_dot(
                    compute_fused_user(U, samples, s, fusion), load_row(V, P.indices[0, s])
                )
                score_gradients[s] = positive_score - compute_dot(
                    load_row(U, samples.users[s]), load_row(V, A.indices[0, s])
                )
            compute_score_gradients(samples, 0, stage, ONE, True)
            for column_block in range(count_column_blocks(U)):
                Ub, Vb, user_coeffs, item_coeffs = prepare_column_block(matrices, column_block)
                for s in stage:
                    prefetch_rows(U, V, samples, P, s)
                    prefetch_rows(U, V, samples, A, s)
                    prefetch_group_rows(U, samples, s)
                    if A.sizes[s]:
                        u, i, j, score_gradient = (
                            samples.users[s],
                            P.indices[0, s],
                            A.indices[0, s],
                            score_gradients[s],
                        )
                        item, group = load_row(Vb, i), compute_fused_user(Ub, samples, s, fusion)
                        store_row(Vb, i, apply_sgd_update(item_coeffs, item, score_gradient, group))
                        user_score_gradient = update_group_rows(
                            Ub, user_coeffs, samples, s, fusion, score_gradient, item
                        )
                        user, negative = load_row(Ub, u), load_row(Vb, j)
                        gradient = user_score_gradient * item - score_gradient * negative
                        store_row(Ub, u, apply_sgd_update(user_coeffs, user, ONE, gradient))
                        store_row(
                            Vb, j, apply_sgd_update(item_coeffs, negative, -score_gradient, user)
                        )


class GBPRParams(CofiSetParams):
    set_size: SetSize = Field(3, description="|G|, the size of a group")
    fusion: Fraction = Field(0.8, description="p, the weight of the group; the user has 1 - p")

    def get_fold_in_loss(self) -> FoldInLoss:
        """Return CoFiSet's loss, because a new user is in no group.

        Training regularizes a row once for each group that contains it, so `alpha` is multiplied by
        `set_size`.
        """
        loss = super().get_fold_in_loss()
        return loss._replace(alpha=loss.alpha * self.set_size)


class GBPR(SGD[GBPRParams]):
    label = "GBPR"
    Params = GBPRParams
    has_user_bias = False
    step_nanoseconds = 28

    def _create_sample_buffer(self) -> SampleBuffer:
        return create_sample_buffer(self.seed, group_user_count=self.params.set_size - 1)

    def run_blocks(self, first: int, last: int, thread: int) -> None:
        arguments = self.train.graph, self.train.item_users, self.sample_buffers[thread]
        _train_blocks(self.matrices, *arguments, float32(self.params.fusion), first, last)
