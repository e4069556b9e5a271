"""CoFiSet(SO), "set against one": pairwise preference on item-sets.

Pan and Chen. CoFiSet: Collaborative Filtering via Learning Pairwise Preferences over Item-sets.
SDM, 2013.

A step samples P ⊆ I_u and an unobserved j, and minimizes -ln σ(mean over P of r(u,i) - r(u,j)).
"""

from pydantic import Field

from cofipoints.kernels.column_blocks import count_column_blocks
from cofipoints.kernels.float_math import ONE
from cofipoints.kernels.interaction_graph import InteractionGraph
from cofipoints.kernels.jit import kernel
from cofipoints.kernels.sampling import (
    SampleBuffer,
    create_sample_buffer,
    sample_negatives,
    sample_positives,
    sample_users,
)
from cofipoints.kernels.simd import compute_dot, load_row, store_row
from cofipoints.models.base import SetSize
from cofipoints.models.sgd.shared.base import SGD, SGDParams
from cofipoints.models.sgd.shared.fold_in import FoldInLoss
from cofipoints.models.sgd.shared.gradient_updates import (
    FactorMatrices,
    apply_sgd_update,
    compute_score_gradients,
    compute_set_mean,
    count_stages,
    get_stage_steps,
    prefetch_rows,
    prepare_column_block,
    update_set_rows,
)


@kernel
def _train_blocks(
    matrices: FactorMatrices,
    graph: InteractionGraph,
    samples: SampleBuffer,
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
        for stage_index in range(count_stages(U)):
            stage = get_stage_steps(U, stage_index)
            for s in stage:
                difference = compute_set_mean(V, P, s) - load_row(V, A.indices[0, s])
                score_gradients[s] = compute_dot(load_row(U, samples.users[s]), difference)
            compute_score_gradients(samples, 0, stage, ONE, True)
            for column_block in range(count_column_blocks(U)):
                Ub, Vb, user_coeffs, item_coeffs = prepare_column_block(matrices, column_block)
                for s in stage:
                    prefetch_rows(U, V, samples, P, s)
                    prefetch_rows(U, V, samples, A, s)
                    if A.sizes[s]:
                        u, j, score_gradient = samples.users[s], A.indices[0, s], score_gradients[s]
                        user, negative = load_row(Ub, u), load_row(Vb, j)
                        difference = compute_set_mean(Vb, P, s) - negative
                        update_set_rows(Vb, item_coeffs, P, s, score_gradient, user)
                        store_row(
                            Ub, u, apply_sgd_update(user_coeffs, user, score_gradient, difference)
                        )
                        store_row(
                            Vb, j, apply_sgd_update(item_coeffs, negative, -score_gradient, user)
                        )


class CofiSetParams(SGDParams):
    set_size: SetSize = Field(3, description="|P|, the size of an observed set")

    def get_fold_in_loss(self) -> FoldInLoss:
        return super().get_fold_in_loss()._replace(set_size=self.set_size)


class SetAgainstOne[S: SGDParams](SGD[S]):
    """Pairwise training of an observed set against one negative. The sample buffer sets |P|."""

    has_user_bias = False

    def run_blocks(self, first: int, last: int, thread: int) -> None:
        _train_blocks(self.matrices, self.train.graph, self.sample_buffers[thread], first, last)


class CofiSet(SetAgainstOne[CofiSetParams]):
    label = "CoFiSet(SO)"
    Params = CofiSetParams
    step_nanoseconds = 24

    def _create_sample_buffer(self) -> SampleBuffer:
        return create_sample_buffer(self.seed, self.params.set_size)
