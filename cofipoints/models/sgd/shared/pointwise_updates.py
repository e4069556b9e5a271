"""The parameters and SGD steps of the pointwise methods. A is a set of unobserved items."""

from collections.abc import Mapping, Sequence

from numpy import float32
from pydantic import Field

from cofipoints.kernels.column_blocks import count_column_blocks
from cofipoints.kernels.float_math import ZERO
from cofipoints.kernels.jit import inline_kernel
from cofipoints.kernels.sampling import SampleBuffer, SampledSets
from cofipoints.kernels.simd import compute_dot, load_row, store_row
from cofipoints.models.base import Fraction, SetSize
from cofipoints.models.sgd.shared.base import CHECKPOINTS, SGDParams
from cofipoints.models.sgd.shared.fold_in import FoldInLoss
from cofipoints.models.sgd.shared.gradient_updates import (
    FactorMatrices,
    apply_sgd_update,
    compute_score_gradients,
    compute_set_mean,
    count_stages,
    get_member_weight,
    get_stage_steps,
    prefetch_rows,
    prepare_column_block,
    update_set_rows,
)

POINTWISE_GRID: Mapping[str, Sequence[float]] = {
    "reg": [0.001, 0.003, 0.01],
    "rho": [0.6, 0.8],
    "iterations": CHECKPOINTS,
}


class PointwiseParams(SGDParams):
    rho: Fraction = Field(0.8, description="ρ, the fraction of steps on unobserved items")

    def get_fold_in_loss(self) -> FoldInLoss:
        return super().get_fold_in_loss()._replace(pairwise=False, rho=self.rho)


class SetParams(PointwiseParams):
    set_size: SetSize = Field(3, description="|P| or |G|, the size of an observed set")
    unobserved_size: SetSize = Field(3, description="|A|, the size of an unobserved set")
    separately: bool = Field(True, description="whether each item of A gets a separate update")

    def get_fold_in_loss(self) -> FoldInLoss:
        """Return the item-set loss. The user-set methods use it too: a new user is in no group."""
        update_count = 1 - self.rho + self.rho * self.unobserved_size if self.separately else 1
        alpha, beta = self.resolve_regularization(self.alpha_u, self.beta_u)
        return FoldInLoss(
            alpha * update_count, beta * update_count, self.set_size, pairwise=False, rho=self.rho
        )


@inline_kernel
def run_set_steps(
    matrices: FactorMatrices,
    samples: SampleBuffer,
    sets: SampledSets,
    target: float32,
    logistic: bool,
) -> None:
    """Run a block of steps, each on the loss of the user's mean score over a set of items."""
    U, V, score_gradients = matrices.U, matrices.V, samples.score_gradients[0]
    for stage_index in range(count_stages(U)):
        stage = get_stage_steps(U, stage_index)
        for s in stage:
            score_gradients[s] = compute_dot(
                load_row(U, samples.users[s]), compute_set_mean(V, sets, s)
            )
        compute_score_gradients(samples, 0, stage, target, logistic)
        for column_block in range(count_column_blocks(U)):
            Ub, Vb, user_coeffs, item_coeffs = prepare_column_block(matrices, column_block)
            for s in stage:
                prefetch_rows(U, V, samples, sets, s)
                if sets.sizes[s]:
                    u, score_gradient = samples.users[s], score_gradients[s]
                    user, item_mean = load_row(Ub, u), compute_set_mean(Vb, sets, s)
                    update_set_rows(Vb, item_coeffs, sets, s, score_gradient, user)
                    store_row(Ub, u, apply_sgd_update(user_coeffs, user, score_gradient, item_mean))


@inline_kernel
def _run_separate_negative_steps(matrices: FactorMatrices, samples: SampleBuffer) -> None:
    """Run one update for each j in A, on -ln(1 - σ(r(u,j))) / |A|. Each regularizes the user."""
    U, V, A = matrices.U, matrices.V, samples.unobserved
    for stage_index in range(count_stages(U)):
        stage = get_stage_steps(U, stage_index)
        for s in stage:
            user = load_row(U, samples.users[s])
            for k in range(len(A.indices)):
                samples.score_gradients[k, s] = compute_dot(user, load_row(V, A.indices[k, s]))
        for k in range(len(A.indices)):
            compute_score_gradients(samples, k, stage, ZERO, True)
        for column_block in range(count_column_blocks(U)):
            Ub, Vb, user_coeffs, item_coeffs = prepare_column_block(matrices, column_block)
            for s in stage:
                prefetch_rows(U, V, samples, A, s)
                u, set_size, member_weight = samples.users[s], A.sizes[s], get_member_weight(A, s)
                user = load_row(Ub, u)
                for k in range(len(A.indices)):
                    if k < set_size:
                        j, score_gradient = (
                            A.indices[k, s],
                            samples.score_gradients[k, s] * member_weight,
                        )
                        item = load_row(Vb, j)
                        store_row(Vb, j, apply_sgd_update(item_coeffs, item, score_gradient, user))
                        user = apply_sgd_update(user_coeffs, user, score_gradient, item)
                store_row(Ub, u, user)


@inline_kernel
def run_negative_steps(
    matrices: FactorMatrices, samples: SampleBuffer, separately: bool, logistic: bool
) -> None:
    """Run a block of steps on unobserved items."""
    if separately and len(samples.unobserved.indices) > 1:
        _run_separate_negative_steps(matrices, samples)
    else:
        run_set_steps(matrices, samples, samples.unobserved, ZERO, logistic)
