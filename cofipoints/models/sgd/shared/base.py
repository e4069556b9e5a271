"""The base class of the SGD models, which score r(u,i) = U_u·V_i + b_u + b_i."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy import float32
from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.aligned_matrix import (
    AlignedMatrix,
    create_aligned_matrix,
    get_array_view,
    get_padded_width,
)
from cofipoints.kernels.interaction_graph import get_bitmap_size_bytes
from cofipoints.kernels.sampling import BLOCK_SIZE, SampleBuffer, create_sample_buffer
from cofipoints.models.base import (
    FactorCount,
    IterationCount,
    LearningRate,
    Regularization,
    StochasticMethod,
)
from cofipoints.models.sgd.shared.fold_in import FoldInLoss, fit_user_factors
from cofipoints.models.sgd.shared.gradient_updates import FactorMatrices, UpdateParams
from cofipoints.ranking.factors import Factors
from cofipoints.ranking.ranker import Ranker
from cofipoints.utils.validation import Settings

CHECKPOINTS = [3000, 10_000, 30_000, 100_000]
_INIT_BOUND = 0.005
_MIN_ROWS_PER_THREAD = 3000  # below this, write contention cancels the speedup


class SGDParams(Settings):
    factors: FactorCount = Field(20, description="d, the number of latent factors")
    learning_rate: LearningRate = Field(0.01, description="γ, the SGD step size")
    iterations: IterationCount | None = Field(
        None, description="T, in steps per user; by default from the user count"
    )
    reg: Regularization = Field(
        0.01, description="L2 regularization; the default of each alpha and beta"
    )
    alpha_u: Regularization | None = Field(None, description="L2 regularization of user factors")
    alpha_v: Regularization | None = Field(None, description="L2 regularization of item factors")
    beta_u: Regularization | None = Field(None, description="L2 regularization of user biases")
    beta_v: Regularization | None = Field(None, description="L2 regularization of item biases")

    def resolve_regularization(
        self, alpha: float | None, beta: float | None
    ) -> tuple[float, float]:
        """Return the factor and bias coefficients, where None means `reg`."""
        return self.reg if alpha is None else alpha, self.reg if beta is None else beta

    def get_update_params(
        self, alpha: float | None, beta: float | None, has_bias: bool = True
    ) -> UpdateParams:
        """Return the learning rates and regularization coefficients of U or V."""
        bias_rate = self.learning_rate if has_bias else 0
        return UpdateParams(
            *map(
                float32, (self.learning_rate, bias_rate, *self.resolve_regularization(alpha, beta))
            )
        )

    def get_fold_in_loss(self) -> FoldInLoss:
        """Return the loss that fold-in minimizes for a new user's row."""
        return FoldInLoss(*self.resolve_regularization(self.alpha_u, self.beta_u))


class SGD[S: SGDParams](StochasticMethod[S]):
    """A latent factor model. One iteration is `train.user_count` SGD steps."""

    grid: ClassVar[Mapping[str, Sequence[float]]] = {
        "reg": [0.001, 0.003, 0.01, 0.03],
        "iterations": CHECKPOINTS,
    }
    schedule = "iterations"
    serves_new_users = True
    logistic: ClassVar[bool] = True  # false for the squared loss
    has_user_bias: ClassVar[bool] = True
    steps_per_block: ClassVar[int] = BLOCK_SIZE
    default_step_count: ClassVar[float] = 1e9
    max_default_iterations: ClassVar[int] = 100_000
    step_nanoseconds: ClassVar[float]  # at 20 factors and the default set sizes
    matrix_copy_count: ClassVar[int] = 4  # of U and V, in training and ranking together
    bytes_per_pair: ClassVar[int] = 5
    code_bytes: ClassVar[float] = 5e6

    def __init__(self, params: S, train: Pairs, seed: int, threads: int = 1) -> None:
        threads = min(threads, max(1, sum(train.shape) // _MIN_ROWS_PER_THREAD))
        super().__init__(params, train, seed, threads)
        self.rng = np.random.default_rng(seed)
        user_count, item_count = train.shape
        U, V = self._create_random_matrix(user_count), self._create_random_matrix(item_count)
        density = len(train) / (user_count * item_count)
        get_array_view(U)[:, -1] = get_array_view(V)[:, -2] = 1
        if self.has_user_bias:
            get_array_view(U)[:, -2] = train.user_degrees / item_count - density
        get_array_view(V)[:, -1] = train.item_degrees / user_count - density
        params = self.params  # with the data-dependent defaults resolved
        user_params = params.get_update_params(params.alpha_u, params.beta_u, self.has_user_bias)
        self.matrices = FactorMatrices(
            U, V, user_params, params.get_update_params(params.alpha_v, params.beta_v)
        )
        self.sample_buffers = [self._create_sample_buffer() for _ in range(threads)]

    def _create_random_matrix(self, row_count: int) -> AlignedMatrix:
        """Return a matrix of uniform random factors, with zeroed bias and constant columns."""
        factor_count = self.params.factors
        matrix = create_aligned_matrix(row_count, factor_count + 2)
        initial_values = self.rng.random((row_count, factor_count), float32)
        initial_values -= 0.5
        np.multiply(initial_values, 2 * _INIT_BOUND, out=get_array_view(matrix)[:, :factor_count])
        return matrix

    def _create_sample_buffer(self) -> SampleBuffer:
        """Return one thread's sample buffer. By default every set has one member."""
        return create_sample_buffer(self.seed)

    def get_blocks_per_iteration(self) -> float:
        return self.train.user_count / self.steps_per_block

    def ranker(self) -> Factors:
        return self._build_factors(get_array_view(self.matrices.U), get_array_view(self.matrices.V))

    def _build_factors(self, U: np.ndarray, V: np.ndarray) -> Factors:
        """Return a ranker from array views of the two matrices."""
        factor_count = self.params.factors
        return Factors(U[:, :factor_count], V[:, :factor_count], U[:, -2], V[:, -1])

    @classmethod
    def fold_in(cls, params: S, trained: Ranker, history: Pairs) -> Factors:
        assert isinstance(trained, Factors)
        return fit_user_factors(
            trained, history, params.get_fold_in_loss()._replace(logistic=cls.logistic)
        )

    @classmethod
    def resolve_params(cls, params: S, train: Pairs) -> S:
        budget_iterations = round(cls.default_step_count / train.user_count, -2)
        default_iterations = int(np.clip(budget_iterations, 1000, cls.max_default_iterations))
        return params.model_copy(update={"iterations": params.iterations or default_iterations})

    @classmethod
    def seconds(cls, params: S, train: Pairs) -> float:
        step_count = cls.get_iteration_count(params) * train.user_count
        return step_count * cls.step_nanoseconds * 1e-9 * (params.factors + 40) / 60

    @classmethod
    def memory(cls, params: S, train: Pairs) -> float:
        matrix_bytes = (
            cls.matrix_copy_count * 4 * get_padded_width(params.factors + 2) * sum(train.shape)
        )
        pair_bytes = cls.bytes_per_pair * len(train) + get_bitmap_size_bytes(
            *train.shape, len(train)
        )
        return matrix_bytes + pair_bytes + cls.code_bytes
