"""LightGCN: embeddings propagated over the user-item graph, trained with the BPR loss.

He, Deng, Wang, Li, Zhang and Wang. LightGCN: Simplifying and Powering Graph Convolution Network
for Recommendation. SIGIR, 2020.

With A the symmetrically normalized adjacency matrix and E the embeddings, the factors are
F = (E + AE + ... + AᴸE) / (L + 1). The loss of a user u, a positive item i and a negative item j is
-ln σ(F_u·F_i - F_u·F_j) + λ/2 (‖E_u‖² + ‖E_i‖² + ‖E_j‖²).
"""

import math

import numpy as np
from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.models.base import FactorCount, IterationCount, LearningRate, Regularization
from cofipoints.models.default_scaling import scale_default
from cofipoints.models.linear.linalg.normalization import compute_inverse_sqrt_sums
from cofipoints.models.pytorch.base import TORCH_IMPORT_BYTES, Device, TorchMethod
from cofipoints.models.pytorch.lightgcn_ranker import LightGCNRanker
from cofipoints.ranking.factors import Factors
from cofipoints.ranking.ranker import Ranker
from cofipoints.utils.validation import Settings
lazy from cofipoints.models.pytorch.lightgcn_trainer import LightGCNTrainer


class LightGCNParams(Settings):
    factors: FactorCount = Field(64, description="the number of latent factors")
    layers: int = Field(3, ge=1, le=8, description="L, the number of propagation layers")
    reg: Regularization | None = Field(None, description="λ; the default depends on the data")
    learning_rate: LearningRate | None = Field(
        None, description="Adam's step size; the default depends on the data"
    )
    batches: IterationCount | None = Field(
        None, description="batches per epoch; the default depends on the data"
    )
    epochs: IterationCount = Field(60, description="passes over the pairs")
    device: Device = "cpu"


def _resolve_reg(params: LightGCNParams, train: Pairs) -> float:
    return scale_default(1e-3, -1 / 2, train) if params.reg is None else params.reg


def _resolve_learning_rate(params: LightGCNParams, train: Pairs) -> float:
    return params.learning_rate or scale_default(0.03, 1 / 4, train)


def _resolve_batch_count(params: LightGCNParams, train: Pairs) -> int:
    return params.batches or round(scale_default(32, 1 / 2, train))


class LightGCN(TorchMethod[LightGCNParams]):
    label = "LightGCN"
    Params = LightGCNParams
    grid = {"reg": [1e-4, 1e-3], "epochs": [10, 20, 30, 45, 60]}
    implementation_version = 2

    def create_trainer(self) -> LightGCNTrainer:
        params, train = self.params, self.train
        return LightGCNTrainer(
            train,
            self.seed,
            factor_count=params.factors,
            layer_count=params.layers,
            regularization=_resolve_reg(params, train),
            learning_rate=_resolve_learning_rate(params, train),
            batch_size=math.ceil(len(train) / _resolve_batch_count(params, train)),
            device=params.device,
        )

    @classmethod
    def resolve_params(cls, params: LightGCNParams, train: Pairs) -> LightGCNParams:
        values = {
            "reg": _resolve_reg(params, train),
            "learning_rate": _resolve_learning_rate(params, train),
            "batches": _resolve_batch_count(params, train),
        }
        return params.model_copy(update=values)

    @classmethod
    def fold_in(cls, params: LightGCNParams, trained: Ranker, history: Pairs) -> Factors:
        """Add each new user to the graph with E_u = 0, and keep the item factors fixed."""
        assert isinstance(trained, LightGCNRanker)
        edges = history.to_csr(weighted=True)
        user_factors = compute_inverse_sqrt_sums(edges, axis=1)[:, None] * (
            edges @ trained.item_messages
        )
        return trained.with_users(user_factors, np.zeros(len(user_factors)))

    @classmethod
    def seconds(cls, params: LightGCNParams, train: Pairs) -> float:
        step_seconds = 1e-10 * params.layers * len(train) + 5e-9 * sum(train.shape)
        epoch_seconds = _resolve_batch_count(params, train) * step_seconds + 5e-9 * len(train)
        return params.epochs * params.factors * epoch_seconds

    @classmethod
    def memory(cls, params: LightGCNParams, train: Pairs) -> float:
        batch_size = math.ceil(len(train) / _resolve_batch_count(params, train))
        row_count = 16 * sum(train.shape) + 8 * batch_size
        return 4 * params.factors * row_count + 80 * len(train) + TORCH_IMPORT_BYTES
