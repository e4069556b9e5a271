"""LightGCN's loss in PyTorch. Node indices cover the users first, and then the items."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag, softplus

from cofipoints.data.pairs import Pairs
from cofipoints.models.linear.linalg.normalization import (
    compute_inverse_sqrt_sums,
    normalize_by_degrees,
)
from cofipoints.models.pytorch.lightgcn_ranker import LightGCNRanker
from cofipoints.models.pytorch.trainer import Trainer, copy_to_array, limit_torch_threads


class _AutogradContext(Protocol):
    linear_map: Callable[[Tensor], Tensor]


class _SymmetricLinearMap(torch.autograd.Function):
    """A symmetric linear map. Its backward pass is the same map, so it saves no activations."""

    @staticmethod
    def forward(
        context: _AutogradContext, inputs: Tensor, linear_map: Callable[[Tensor], Tensor]
    ) -> Tensor:
        context.linear_map = linear_map
        return linear_map(inputs)

    @staticmethod
    def backward(context: _AutogradContext, gradient: Tensor) -> tuple[Tensor, None]:
        return context.linear_map(gradient), None


class LightGCNTrainer(Trainer):
    """A trainer whose examples are the training pairs, each with a newly sampled negative item."""

    def __init__(
        self,
        train: Pairs,
        seed: int,
        *,
        factor_count: int,
        layer_count: int,
        regularization: float,
        learning_rate: float,
        batch_size: int,
        device: str,
    ) -> None:
        super().__init__(device, seed, len(train), batch_size)
        self._layer_count, self._regularization = layer_count, regularization
        self._train, self._pair_users, self._edges = train, train.users, train.to_csr(weighted=True)
        biadjacency = normalize_by_degrees(self._edges)
        adjacency = sparse.block_array([[None, biadjacency], [biadjacency.T, None]], format="csr")
        self._row_offsets = self.copy_to_device(adjacency.indptr[:-1], torch.int32)
        self._neighbor_indices = self.copy_to_device(adjacency.indices, torch.int32)
        self._edge_weights = self.copy_to_device(adjacency.data)
        embeddings = 0.1 * self.rng.standard_normal((sum(train.shape), factor_count), np.float32)
        self.initialize_weights({"embeddings": embeddings}, learning_rate)

    def compute_loss(self, batch: np.ndarray) -> Tensor:
        train, embeddings = self._train, self.weights["embeddings"]
        pair_indices = batch[train.user_degrees[self._pair_users[batch]] < train.item_count]
        users, positives = self._pair_users[pair_indices], train.items[pair_indices]
        nodes = np.stack([users, positives, self._sample_negatives(users)], dtype=np.int64)
        nodes[1:] += train.user_count
        factors = _SymmetricLinearMap.apply(embeddings, self._propagate_embeddings)
        user_factors, positive_factors, negative_factors = (
            factors.index_select(0, self.copy_to_device(indices, torch.int64)) for indices in nodes
        )
        pair_losses = softplus((user_factors * (negative_factors - positive_factors)).sum(1))
        bpr_loss = pair_losses @ self.copy_to_device(self._edges.data[pair_indices])
        node_counts = self.copy_to_device(np.bincount(nodes.ravel(), minlength=len(embeddings)))
        squared_norm = node_counts @ (embeddings * embeddings).sum(1)
        return (bpr_loss + self._regularization / 2 * squared_norm) / len(batch)

    def export_ranker(self) -> LightGCNRanker:
        user_count, item_count = self._train.shape
        embeddings, layer_count = self.weights["embeddings"].detach(), self._layer_count
        with limit_torch_threads(1):
            factors = copy_to_array(self._propagate_embeddings(embeddings))
            item_sums = copy_to_array(self._sum_layers(embeddings, layer_count - 1)[user_count:])
        messages = compute_inverse_sqrt_sums(self._edges, axis=0)[:, None] * (
            item_sums / (layer_count + 1)
        )
        biases = np.zeros(user_count), np.zeros(item_count)
        return LightGCNRanker(factors[:user_count], factors[user_count:], *biases, messages)

    def _sample_negatives(self, users: np.ndarray) -> np.ndarray:
        """Sample a uniform negative item for each of `users`, who must each have at least one."""
        items, pending = np.empty(len(users), np.int64), np.arange(len(users))
        while len(pending):
            items[pending] = self.rng.integers(self._train.item_count, size=len(pending))
            pending = pending[self._train.contains_pairs(users[pending], items[pending])]
        return items

    def _propagate_embeddings(self, embeddings: Tensor) -> Tensor:
        return self._sum_layers(embeddings, self._layer_count) / (self._layer_count + 1)

    def _sum_layers(self, embeddings: Tensor, max_power: int) -> Tensor:
        """Return E + AE + ... + A^max_power E, by Horner's rule."""
        total = embeddings
        for _ in range(max_power):
            # A weighted `embedding_bag` is a sparse product, several times as fast as torch.sparse.
            total = embedding_bag(
                self._neighbor_indices,
                total,
                self._row_offsets,
                mode="sum",
                per_sample_weights=self._edge_weights,
            ).add_(embeddings)
        return total
