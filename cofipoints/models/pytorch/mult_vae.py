"""Mult-VAE: a variational autoencoder of a user's items, with a multinomial likelihood.

Liang, Krishnan, Hoffman and Jebara. Variational Autoencoders for Collaborative Filtering. WWW,
2018.

The encoder maps a user's row x, after L2 normalization and dropout, through one tanh layer to a
Gaussian q(z). The decoder maps a sample z through another to scores s. The user's loss is
-Σ x_i ln softmax(s)_i + β KL(q ‖ N(0, I)). Inference decodes the mean of q.
"""

from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.models.base import FactorCount, IterationCount, LearningRate, Regularization
from cofipoints.models.default_scaling import scale_default
from cofipoints.models.pytorch import mult_vae_ranker  # noqa: F401 (registers the ranker for `load`)
from cofipoints.models.pytorch.base import TORCH_IMPORT_BYTES, Device, TorchMethod
from cofipoints.utils.validation import Settings
lazy from cofipoints.models.pytorch.mult_vae_trainer import MultVAETrainer


class MultVAEParams(Settings):
    factors: FactorCount = Field(200, description="the dimension of z")
    hidden: int = Field(600, ge=1, le=4096, description="the width of each tanh layer")
    beta: Regularization | None = Field(
        None, description="β, the KL term's weight; the default depends on the data"
    )
    warm_up: int = Field(10, ge=0, description="the epochs over which β is annealed from 0")
    dropout: float = Field(0.5, ge=0, lt=1, description="the dropout probability of the input")
    learning_rate: LearningRate = Field(0.001, description="Adam's step size")
    batch_size: IterationCount = Field(128, description="users per batch")
    epochs: IterationCount = Field(50, description="passes over the users")
    device: Device = "cpu"


def _resolve_beta(params: MultVAEParams, train: Pairs) -> float:
    return scale_default(0.2, -1 / 3, train) if params.beta is None else params.beta


class MultVAE(TorchMethod[MultVAEParams]):
    label = "Mult-VAE"
    Params = MultVAEParams
    grid = {"beta": [0.2, 0.5], "epochs": [10, 20, 30, 45, 60]}
    implementation_version = 2

    def create_trainer(self) -> MultVAETrainer:
        params = self.params
        return MultVAETrainer(
            self.train,
            self.seed,
            factor_count=params.factors,
            hidden_size=params.hidden,
            beta=_resolve_beta(params, self.train),
            warm_up_epochs=params.warm_up,
            dropout=params.dropout,
            learning_rate=params.learning_rate,
            batch_size=params.batch_size,
            device=params.device,
        )

    @classmethod
    def resolve_params(cls, params: MultVAEParams, train: Pairs) -> MultVAEParams:
        return params.model_copy(update={"beta": _resolve_beta(params, train)})

    @classmethod
    def seconds(cls, params: MultVAEParams, train: Pairs) -> float:
        weight_count = params.hidden * (train.item_count + 3 * params.factors)
        return params.epochs * train.user_count * weight_count * (6e-11 + 3e-9 / params.batch_size)

    @classmethod
    def memory(cls, params: MultVAEParams, train: Pairs) -> float:
        weight_count = params.hidden * (2 * train.item_count + 3 * params.factors)
        batch_size = min(params.batch_size, train.user_count)
        activation_count = batch_size * (train.item_count + 2 * params.hidden)
        return 24 * weight_count + 20 * activation_count + 24 * len(train) + TORCH_IMPORT_BYTES
