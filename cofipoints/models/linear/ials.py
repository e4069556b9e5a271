"""iALS: weighted matrix factorization by alternating least squares.

Hu, Koren and Volinsky. Collaborative Filtering for Implicit Feedback Datasets. ICDM, 2008.

It minimizes Σ c_ui (x_ui - U_u·V_i)² + λ(‖U‖² + ‖V‖²) over all users and items. For an observed
pair c is 1 + (confidence - 1) times the pair's weight, and for any other it is 1.

A user's row solves (VᵀV + λI + Σ (c - 1) V_i V_iᵀ) U_u = Σ c V_i, summed over the user's items, and
an item's likewise. Both factor matrices are first rotated so that VᵀV is diagonal, which changes no
score. That diagonal is cheap to apply, and preconditions a few conjugate gradient steps.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
from numpy import float32
from pydantic import Field

from cofipoints.data.csr_utils import make_read_only
from cofipoints.data.pairs import Pairs
from cofipoints.kernels.aligned_matrix import (
    AlignedMatrix,
    create_aligned_matrix,
    get_array_view,
    get_padded_width,
)
from cofipoints.kernels.float_math import flush_denormals
from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.models.base import FactorCount, IterationCount, Method, ProgressCallback
from cofipoints.models.fold_in_utils import cache_per_model, get_kernel_weights
from cofipoints.models.linear.linalg.conjugate_gradient import FactorSide, create_solver
from cofipoints.ranking.factors import Factors
from cofipoints.ranking.ranker import Ranker
from cofipoints.utils.parallel import limit_blas_threads, map_in_threads
from cofipoints.utils.validation import Settings

_TRAINING_CG_STEPS = 2  # few suffice, because each solve starts from the previous solution
_FOLD_IN_CG_STEPS = 30
_BLOCK_COST = 1 << 18  # in pairs


class IALSParams(Settings):
    factors: FactorCount = Field(64, description="the number of latent factors")
    reg: float = Field(40, gt=0, description="λ, the L2 penalty")
    confidence: float = Field(6, ge=1, description="the weight of an observed pair")
    iterations: IterationCount = Field(15, description="the number of alternating passes")


def _partition_rows(pattern: CsrPattern, factor_count: int) -> list[slice]:
    """Return row blocks of a few milliseconds each, independent of the thread count."""
    # Each row has an overhead of half its factor count.
    costs = pattern.indptr + np.arange(len(pattern.indptr)) * factor_count // 2
    boundaries = np.searchsorted(costs, np.arange(0, costs[-1], _BLOCK_COST)).tolist()
    return [slice(*bounds) for bounds in pairwise(sorted({*boundaries, len(costs) - 1}))]


@cache_per_model
def _rotate_item_factors(trained: Factors) -> tuple[AlignedMatrix, np.ndarray, np.ndarray]:
    """Return the item factors in the eigenbasis of VᵀV, its eigenvalues, and its eigenvectors."""
    V = create_aligned_matrix(*trained.items.shape)
    with limit_blas_threads(1):
        eigenvalues, eigenvectors = np.linalg.eigh((trained.items.T @ trained.items).astype(float))
        np.matmul(
            trained.items,
            eigenvectors.astype(float32),
            out=get_array_view(V)[:, : len(eigenvectors)],
        )
    return V, eigenvalues, eigenvectors


class IALS(Method[IALSParams]):
    label = "iALS"
    Params = IALSParams
    grid = {"reg": [15, 40, 100], "confidence": [3, 8, 24]}
    schedule = "iterations"
    serves_new_users = True
    uses_weights = True

    def __init__(self, params: IALSParams, train: Pairs, seed: int, threads: int = 1) -> None:
        super().__init__(params, train, seed, threads)
        weights = item_major_weights = get_kernel_weights(train)
        if len(weights):
            item_major_weights = make_read_only(weights[np.argsort(train.items, kind="stable")])
        U, V = (create_aligned_matrix(row_count, params.factors) for row_count in train.shape)
        self._users = FactorSide(U, train.user_items, weights)
        self._items = FactorSide(V, train.item_users, item_major_weights)
        uniform_samples = np.random.default_rng(seed).random((len(V), params.factors), float32)
        np.subtract(uniform_samples, 0.5, out=self._get_factors(self._items))
        self._completed_iterations = 0

    def _get_factors(self, side: FactorSide) -> np.ndarray:
        return get_array_view(side.factors)[:, : self.params.factors]

    def advance(self, until: int, tick: ProgressCallback) -> None:
        with limit_blas_threads(1):
            while self._completed_iterations < until:
                self._update_factors(
                    self._users, self._items, partial(tick, self._completed_iterations)
                )
                self._update_factors(
                    self._items, self._users, partial(tick, self._completed_iterations + 0.5)
                )
                self._completed_iterations += 1
                tick(self._completed_iterations)

    def _update_factors(
        self, side: FactorSide, fixed: FactorSide, check_cancelled: Callable[[], None]
    ) -> None:
        """Update the factors of `side` toward their least-squares solution, given `fixed`."""
        factors, fixed_factors = self._get_factors(side), self._get_factors(fixed)

        def compute_block_gram(block: slice) -> np.ndarray:
            return (fixed_factors[block].T @ fixed_factors[block]).astype(float)

        eigenvalues, eigenvectors = np.linalg.eigh(
            sum(self._map_blocks(compute_block_gram, fixed, check_cancelled), np.zeros(1))
        )
        solve_rows = create_solver(
            self.params.reg, self.params.confidence, side, fixed.factors, eigenvalues
        )
        rotation = eigenvectors.astype(float32)

        def rotate_fixed_block(block: slice) -> None:
            fixed_factors[block] = fixed_factors[block] @ rotation

        def rotate_and_solve_block(block: slice) -> None:
            factors[block] = factors[block] @ rotation
            solve_rows(_TRAINING_CG_STEPS, block.start, block.stop)

        list(self._map_blocks(rotate_fixed_block, fixed, check_cancelled))
        list(self._map_blocks(rotate_and_solve_block, side, check_cancelled))

    def _map_blocks[Result](
        self,
        process_block: Callable[[slice], Result],
        side: FactorSide,
        check_cancelled: Callable[[], None],
    ) -> Iterator[Result]:
        """Yield the result for each row block, in order. Check for cancellation by batch."""
        blocks, batch_size = _partition_rows(side.pattern, self.params.factors), 8 * self.threads
        for start in range(0, len(blocks), batch_size):
            jobs = blocks[start : start + batch_size]
            yield from map_in_threads(flush_denormals()(process_block), jobs, self.threads)
            check_cancelled()

    def ranker(self) -> Factors:
        zero_biases = map(np.zeros, self.train.shape)
        return Factors(self._get_factors(self._users), self._get_factors(self._items), *zero_biases)

    @classmethod
    def fold_in(cls, params: IALSParams, trained: Ranker, history: Pairs) -> Factors:
        assert isinstance(trained, Factors)
        V, eigenvalues, eigenvectors = _rotate_item_factors(trained)
        U = create_aligned_matrix(history.user_count, len(eigenvectors))
        side = FactorSide(U, history.user_items, get_kernel_weights(history))
        solve_rows = create_solver(params.reg, params.confidence, side, V, eigenvalues)
        with flush_denormals():
            solve_rows(_FOLD_IN_CG_STEPS, 0, len(U))
        # BLAS would round a single row differently from a batch.
        users = np.einsum(
            "uf,gf->ug", get_array_view(U)[:, : len(eigenvectors)].astype(float), eigenvectors
        )
        return trained.with_users(users, np.zeros(len(U)))

    @classmethod
    def seconds(cls, params: IALSParams, train: Pairs) -> float:
        seconds_per_factor = 3e-10 * len(train) + 5e-11 * params.factors * sum(train.shape)
        return params.iterations * params.factors * seconds_per_factor

    @classmethod
    def memory(cls, params: IALSParams, train: Pairs) -> float:
        bytes_per_pair = 8 if train.weights is None else 28
        return (
            18 * get_padded_width(params.factors) * sum(train.shape)
            + bytes_per_pair * len(train)
            + 4e6
        )
