"""CoFi-points(ui): one model trained on both item-sets and user-sets.

Li, Pan and Ming (ACM TIST, 2020) name the combination as future work; this formulation is ours.

With w_u = (|I_u| / 20)^activity, a step samples a user u and minimizes w_u times one of:

    fraction ρ              -Σ over A of ln(1 - σ(r(u,j))) / |A|     as in both variants
    fraction (1 - ρ)·mix    -ln σ(the fused preference of G for i)   as in CoFi-points(u)
    the remainder           -ln σ(mean over P of r(u,i))             as in CoFi-points(i)

For weighted data, a positive step is also multiplied by the mean weight of its pairs.

The ranker uses a weighted average of the iterates, and adds `history` times the mean V row of a
user's items to the user's factors.
"""

import numpy as np
from numpy import float32
from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.aligned_matrix import AlignedMatrix, create_aligned_matrix, get_array_view
from cofipoints.kernels.float_math import ONE, flush_denormals
from cofipoints.kernels.interaction_graph import CsrPattern, InteractionGraph
from cofipoints.kernels.jit import inline_kernel, kernel
from cofipoints.kernels.sampling import (
    BLOCK_SIZE,
    SampleBuffer,
    create_sample_buffer,
    is_selected,
    sample_group_users,
    sample_negatives,
    sample_users,
    sample_weighted_positives,
)
from cofipoints.kernels.simd import load_row, store_row
from cofipoints.models.base import (
    FactorCount,
    Fraction,
    LearningRate,
    ProgressCallback,
    Regularization,
)
from cofipoints.models.fold_in_utils import get_kernel_weights
from cofipoints.models.sgd.cofi_points_u import UserSetParams, run_user_set_steps
from cofipoints.models.sgd.shared.base import SGD
from cofipoints.models.sgd.shared.fold_in import fit_user_factors
from cofipoints.models.sgd.shared.gradient_updates import FactorMatrices
from cofipoints.models.sgd.shared.pointwise_updates import run_negative_steps, run_set_steps
from cofipoints.ranking.factors import Factors
from cofipoints.ranking.ranker import Ranker

_REFERENCE_DEGREE = 20
_SNAPSHOT_INTERVAL = 50  # in iterations


@inline_kernel
def _sample_weighted_users(
    samples: SampleBuffer, graph: InteractionGraph, user_weights: np.ndarray, block: int
) -> None:
    sample_users(samples, graph, block)
    for s in range(BLOCK_SIZE):
        samples.sample_weights[s] = user_weights[samples.users[s]]


@kernel
def _train_blocks(
    matrices: FactorMatrices,
    graph: InteractionGraph,
    item_users: CsrPattern,
    user_weights: np.ndarray,
    weights: np.ndarray,
    samples: SampleBuffer,
    group_samples: SampleBuffer,
    rho: float,
    mix: float,
    separately: bool,
    fusion: float32,
    start_block: int,
    stop_block: int,
) -> None:
    for block in range(start_block, stop_block):
        is_negative_block = is_selected(block, rho)
        if not is_negative_block and is_selected(block - int(block * rho), mix):
            _sample_weighted_users(group_samples, graph, user_weights, block)
            sample_weighted_positives(group_samples, graph, group_samples.items, weights)
            sample_group_users(group_samples, item_users)
            run_user_set_steps(matrices, group_samples, fusion)
            continue
        _sample_weighted_users(samples, graph, user_weights, block)
        if is_negative_block:
            sample_negatives(samples, graph, samples.unobserved)
            run_negative_steps(matrices, samples, separately, True)
        else:
            sample_weighted_positives(samples, graph, samples.items, weights)
            run_set_steps(matrices, samples, samples.items, ONE, True)


@kernel
def _interpolate_rows(
    mean: AlignedMatrix, matrix: AlignedMatrix, weight: float32, out: AlignedMatrix
) -> None:
    for row in range(len(matrix)):
        store_row(
            out, row, load_row(mean, row) + (load_row(matrix, row) - load_row(mean, row)) * weight
        )


@kernel
def _add_history_mean(
    users: np.ndarray,
    items: np.ndarray,
    history: CsrPattern,
    weights: np.ndarray,
    history_weight: float,
) -> None:
    for user, row in enumerate(users):
        row_start, row_end = history.indptr[user], history.indptr[user + 1]
        total_weight = weights[row_start:row_end].sum() if len(weights) else row_end - row_start
        for offset in range(row_start, row_end):
            weight = float32(
                history_weight * (weights[offset] if len(weights) else 1) / total_weight
            )
            item = items[history.indices[offset]]
            for f in range(len(row)):
                row[f] += weight * item[f]


class CofiPointsUIParams(UserSetParams):
    factors: FactorCount = Field(62, description="d; with the biases, 62 fills 64 lanes")
    learning_rate: LearningRate = Field(
        0.1, description="γ; iterate averaging reduces the SGD noise"
    )
    reg: Regularization | None = Field(  # type: ignore[assignment]
        None, description="L2 regularization; by default from the pair count"
    )
    mix: Fraction = Field(0.75, description="the fraction of positive steps on user-sets")
    activity: Fraction = Field(
        0.25, description="the exponent of a user's degree in the loss weight"
    )
    history: Regularization = Field(
        0.3, description="the weight of the mean history item in the user vector"
    )
    averaged: bool = Field(True, description="whether to rank with the average of the iterates")

    def compute_user_weights(self, pairs: Pairs) -> np.ndarray:
        """Return the float32 loss weight w_u of each user."""
        return ((pairs.user_degrees / _REFERENCE_DEGREE) ** self.activity).astype(float32)


class CofiPointsUI(SGD[CofiPointsUIParams]):
    label = "CoFi-points(ui)"
    Params = CofiPointsUIParams
    grid = {"reg": [0.001, 0.002, 0.004, 0.008, 0.012], "iterations": [3000, 10_000]}
    uses_weights = True
    default_step_count = 3e8
    max_default_iterations = 10_000
    step_nanoseconds = 16
    matrix_copy_count = 6
    code_bytes = 2.5e7

    def __init__(
        self, params: CofiPointsUIParams, train: Pairs, seed: int, threads: int = 1
    ) -> None:
        super().__init__(params, train, seed, threads)
        self.group_buffers = [
            create_sample_buffer(seed, group_user_count=params.set_size - 1) for _ in range(threads)
        ]
        self._user_weights = params.compute_user_weights(train)
        self._weights = get_kernel_weights(train)
        self._means = self._allocate_matrices()
        self._snapshot_count, self._interval_fraction = 0, 0.0

    def _create_sample_buffer(self) -> SampleBuffer:
        return create_sample_buffer(
            self.seed, self.params.set_size, negative_count=self.params.unobserved_size
        )

    def run_blocks(self, first: int, last: int, thread: int) -> None:
        params = self.params
        arguments = self.train.graph, self.train.item_users, self._user_weights, self._weights
        options = params.rho, params.mix, params.separately, float32(params.fusion)
        _train_blocks(
            self.matrices,
            *arguments,
            self.sample_buffers[thread],
            self.group_buffers[thread],
            *options,
            first,
            last,
        )

    def advance(self, until: int, tick: ProgressCallback) -> None:
        while (self._snapshot_count + 1) * _SNAPSHOT_INTERVAL <= until:
            super().advance((self._snapshot_count + 1) * _SNAPSHOT_INTERVAL, tick)
            self._update_means(1, self._means)
            self._snapshot_count += 1
        super().advance(until, tick)
        self._interval_fraction = until % _SNAPSHOT_INTERVAL / _SNAPSHOT_INTERVAL

    def _allocate_matrices(self) -> list[AlignedMatrix]:
        return [
            create_aligned_matrix(row_count, self.params.factors + 2)
            for row_count in self.train.shape
        ]

    def _update_means(self, interval_fraction: float, outputs: list[AlignedMatrix]) -> None:
        """Write the running means, updated with the current iterate, to `outputs`.

        Snapshot t has the weight t(t + 1), so early iterates vanish from the mean for any run
        length. `interval_fraction` is the elapsed fraction of the snapshot interval.
        """
        weight = float32(interval_fraction * 3 / (self._snapshot_count + 3))
        with flush_denormals():
            for mean, matrix, out in zip(self._means, self.matrices[:2], outputs, strict=True):
                _interpolate_rows(mean, matrix, weight, out)

    def ranker(self) -> Factors:
        if not (self.params.averaged and self._snapshot_count):
            matrices = [self.matrices.U, self.matrices.V]
        elif self._interval_fraction:
            self._update_means(self._interval_fraction, matrices := self._allocate_matrices())
        else:
            matrices = self._means
        model = self._build_factors(*map(get_array_view, matrices))
        _add_history_mean(
            model.users, model.items, self.train.user_items, self._weights, self.params.history
        )
        return model

    @classmethod
    def fold_in(cls, params: CofiPointsUIParams, trained: Ranker, history: Pairs) -> Factors:
        assert isinstance(trained, Factors)
        weights, user_weights = get_kernel_weights(history), params.compute_user_weights(history)
        model = fit_user_factors(
            trained, history, params.get_fold_in_loss(), user_weights=user_weights, weights=weights
        )
        _add_history_mean(model.users, model.items, history.user_items, weights, params.history)
        return model

    @classmethod
    def resolve_params(cls, params: CofiPointsUIParams, train: Pairs) -> CofiPointsUIParams:
        """Resolve `iterations` and `reg`. The default `reg` decreases with the pair count."""
        default_reg = float(f"{0.012 * min(1, 1e5 / len(train)) ** (1 / 3):.2g}")
        reg = default_reg if params.reg is None else params.reg
        return super().resolve_params(params, train).model_copy(update={"reg": reg})
