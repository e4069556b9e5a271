"""CoFi-points(u): pointwise preference on user-sets.

Li, Pan and Ming. CoFi-points: Collaborative Filtering via Pointwise Preference Learning on
User/Item-Set. ACM TIST, 2020.

A positive step samples i in I_u and a group G ⊆ U_i that contains u, and minimizes
-ln σ(p · mean over G of r(w,i) + (1 - p) · r(u,i)). The negative step is that of CoFi-points(i).
"""

from numpy import float32
from pydantic import Field

from cofipoints.kernels.column_blocks import count_column_blocks
from cofipoints.kernels.float_math import ONE
from cofipoints.kernels.interaction_graph import CsrPattern, InteractionGraph
from cofipoints.kernels.jit import inline_kernel, kernel
from cofipoints.kernels.sampling import (
    SampleBuffer,
    create_sample_buffer,
    is_selected,
    sample_group_users,
    sample_negatives,
    sample_positives,
    sample_users,
)
from cofipoints.kernels.simd import compute_dot, load_row, store_row
from cofipoints.models.base import Fraction
from cofipoints.models.sgd.shared.base import SGD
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
from cofipoints.models.sgd.shared.pointwise_updates import (
    POINTWISE_GRID,
    SetParams,
    run_negative_steps,
)


@inline_kernel
def run_user_set_steps(matrices: FactorMatrices, samples: SampleBuffer, fusion: float32) -> None:
    """Run a block of positive steps on user groups."""
    U, V, score_gradients = matrices.U, matrices.V, samples.score_gradients[0]
    for stage_index in range(count_stages(U)):
        stage = get_stage_steps(U, stage_index)
        for s in stage:
            score_gradients[s] = compute_dot(
                compute_fused_user(U, samples, s, fusion), load_row(V, samples.items.indices[0, s])
            )
        compute_score_gradients(samples, 0, stage, ONE, True)
        for column_block in range(count_column_blocks(U)):
            Ub, Vb, user_coeffs, item_coeffs = prepare_column_block(matrices, column_block)
            for s in stage:
                prefetch_rows(U, V, samples, samples.items, s)
                prefetch_group_rows(U, samples, s)
                u, i, score_gradient = (
                    samples.users[s],
                    samples.items.indices[0, s],
                    score_gradients[s],
                )
                item = load_row(Vb, i)
                store_row(
                    Vb,
                    i,
                    apply_sgd_update(
                        item_coeffs,
                        item,
                        score_gradient,
                        compute_fused_user(Ub, samples, s, fusion),
                    ),
                )
                user_score_gradient = update_group_rows(
                    Ub, user_coeffs, samples, s, fusion, score_gradient, item
                )
                store_row(
                    Ub, u, apply_sgd_update(user_coeffs, load_row(Ub, u), user_score_gradient, item)
                )


@kernel
def _train_blocks(
    matrices: FactorMatrices,
    graph: InteractionGraph,
    item_users: CsrPattern,
    samples: SampleBuffer,
    rho: float,
    separately: bool,
    fusion: float32,
    start_block: int,
    stop_block: int,
) -> None:
    for block in range(start_block, stop_block):
        sample_users(samples, graph, block)
        if is_selected(block, rho):
            sample_negatives(samples, graph, samples.unobserved)
            run_negative_steps(matrices, samples, separately, True)
        else:
            sample_positives(samples, graph, samples.items)
            sample_group_users(samples, item_users)
            run_user_set_steps(matrices, samples, fusion)


class UserSetParams(SetParams):
    fusion: Fraction = Field(0.8, description="p, the weight of the group; the user has 1 - p")


class CofiPointsU(SGD[UserSetParams]):
    label = "CoFi-points(u)"
    Params = UserSetParams
    grid = POINTWISE_GRID
    step_nanoseconds = 22

    def _create_sample_buffer(self) -> SampleBuffer:
        return create_sample_buffer(
            self.seed,
            group_user_count=self.params.set_size - 1,
            negative_count=self.params.unobserved_size,
        )

    def run_blocks(self, first: int, last: int, thread: int) -> None:
        arguments = self.train.graph, self.train.item_users, self.sample_buffers[thread]
        options = self.params.rho, self.params.separately, float32(self.params.fusion)
        _train_blocks(self.matrices, *arguments, *options, first, last)
