"""Mult-VAE's loss in PyTorch, with a sparse input layer."""

from dataclasses import fields

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, linear

from cofipoints.data.pairs import Pairs
from cofipoints.models.pytorch.mult_vae_ranker import MultVAERanker, normalize_rows
from cofipoints.models.pytorch.trainer import Trainer, copy_to_array


class MultVAETrainer(Trainer):
    """A trainer whose examples are the users."""

    def __init__(
        self,
        train: Pairs,
        seed: int,
        *,
        factor_count: int,
        hidden_size: int,
        beta: float,
        warm_up_epochs: int,
        dropout: float,
        learning_rate: float,
        batch_size: int,
        device: str,
    ) -> None:
        super().__init__(device, seed, train.user_count, batch_size)
        self._beta, self._warm_up_epochs, self._dropout = beta, warm_up_epochs, dropout
        self._inputs, self._targets = normalize_rows(train), train.to_csr(weighted=True)
        initial_values = {
            "encoder": self._sample_glorot(train.item_count, hidden_size),
            "encoder_biases": np.zeros(hidden_size),
            "mean": self._sample_glorot(hidden_size, factor_count),
            "mean_biases": np.zeros(factor_count),
            "log_variance": self._sample_glorot(hidden_size, factor_count),
            "log_variance_biases": np.zeros(factor_count),
            "decoder": self._sample_glorot(factor_count, hidden_size),
            "decoder_biases": np.zeros(hidden_size),
            "output": self._sample_glorot(train.item_count, hidden_size),
            "output_biases": np.zeros(train.item_count),
        }
        self.initialize_weights(initial_values, learning_rate)

    def compute_loss(self, batch: np.ndarray) -> Tensor:
        encoded = self._encode_users(batch)
        mean = self._apply_layer("mean", encoded)
        log_variance = self._apply_layer("log_variance", encoded)
        noise = self.copy_to_device(self.rng.standard_normal(tuple(mean.shape), np.float32))
        decoded = self._apply_layer("decoder", mean + noise * (log_variance / 2).exp()).tanh()
        scores = linear(decoded, self.weights["output"], self.weights["output_biases"])
        targets = self.copy_to_device(self._targets[batch].toarray())
        log_likelihood = (scores.log_softmax(1) * targets).sum()
        kl_divergence = (log_variance.exp() + mean**2 - 1 - log_variance).sum() / 2
        return (self._compute_kl_weight() * kl_divergence - log_likelihood) / len(batch)

    def export_ranker(self) -> MultVAERanker:
        arrays = (copy_to_array(self.weights[field.name]) for field in fields(MultVAERanker))
        return MultVAERanker(*arrays)

    def _sample_glorot(self, row_count: int, column_count: int) -> np.ndarray:
        weights = self.rng.standard_normal((row_count, column_count), np.float32)
        weights *= (2 / (row_count + column_count)) ** 0.5
        return weights

    def _compute_kl_weight(self) -> float:
        if self.completed_epochs >= self._warm_up_epochs:
            return self._beta
        return self._beta * self.completed_epochs / self._warm_up_epochs

    def _apply_layer(self, name: str, inputs: Tensor) -> Tensor:
        return torch.addmm(self.weights[f"{name}_biases"], inputs, self.weights[name])

    def _encode_users(self, batch: np.ndarray) -> Tensor:
        """Return the encoder's hidden activations, with dropout applied to the input."""
        inputs = self._inputs[batch]
        inputs.data[self.rng.random(inputs.nnz) < self._dropout] = 0
        inputs.eliminate_zeros()
        weighted_sums = embedding_bag(
            self.copy_to_device(inputs.indices, torch.int64),
            self.weights["encoder"],
            self.copy_to_device(inputs.indptr[:-1], torch.int64),
            mode="sum",
            per_sample_weights=self.copy_to_device(inputs.data / (1 - self._dropout)),
        )
        return (weighted_sums + self.weights["encoder_biases"]).tanh()
