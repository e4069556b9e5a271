"""Mini-batch training of NeuMF and NeuPR: binary cross-entropy, minimized by Adam.

Inputs are sampled with replacement. Unless `dense_adam` is set, a step updates only the embeddings
in its batch.
"""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from numpy import float32, int64
from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.aligned_matrix import LANES, AlignedMatrix, get_padded_width
from cofipoints.kernels.float_math import ONE, ZERO, compute_sigmoid
from cofipoints.kernels.interaction_graph import (
    InteractionGraph,
    get_bitmap_size_bytes,
    is_observed,
)
from cofipoints.kernels.jit import inline_kernel, kernel
from cofipoints.kernels.random import draw_bits, scale_to_range, seek_block
from cofipoints.kernels.simd import broadcast_row, compute_dot, load_row
from cofipoints.models.base import FactorCount, IterationCount, LearningRate, StochasticMethod
from cofipoints.models.ncf.lazy_adam import (
    GRADIENT,
    VALUE,
    Adam,
    apply_adam_steps,
    apply_all_pending_steps,
    apply_pending_steps,
    create_adam,
)
from cofipoints.models.ncf.network import (
    EMBEDDING_SIZE,
    TILE_SIZE,
    Network,
    build_layers,
    create_network,
    get_gmf_weight_slice,
    get_logit,
    run_backward_pass,
    run_forward_pass,
)
from cofipoints.utils.validation import Settings


class AdamStates(NamedTuple):
    """The Adam state arrays of all trainable parameters."""

    dense: np.ndarray
    embeddings: np.ndarray  # the users, then the items
    step_counts: np.ndarray  # the number of steps applied to each embedding


class Batch(NamedTuple):
    """The buffers of one mini-batch."""

    rng_state: np.ndarray
    rows: np.ndarray  # for each input, the embedding indices of its user and its items
    labels: np.ndarray  # -1 if the user has no unobserved item
    unit_gradients: AlignedMatrix
    gmf_terms: np.ndarray  # one for each GMF factor, padded with zeros


@inline_kernel
def _sample_batch(
    batch: Batch, graph: InteractionGraph, pair_users: np.ndarray, negatives: int, batch_index: int
) -> None:
    seek_block(batch.rng_state, batch_index)
    batch_size = len(batch.labels)
    for b in range(batch_size):
        pair = scale_to_range(draw_bits(batch.rng_state), len(pair_users))
        user, item = int64(pair_users[pair]), int64(graph.user_items.indices[pair])
        has_negative = (
            graph.user_items.indptr[user + 1] - graph.user_items.indptr[user] < graph.item_count
        )
        negative = item
        while has_negative and is_observed(graph, user, negative):
            negative = int64(scale_to_range(draw_bits(batch.rng_state), graph.item_count))
        label = (batch_index * batch_size + b) % (1 + negatives) == 0
        batch.rows[b, 0] = user
        batch.rows[b, 1] = graph.user_count + (item if label else negative)
        batch.rows[b, 2] = graph.user_count + (negative if label else item)
        batch.labels[b] = label if has_negative else -1


@inline_kernel
def _get_slot_sign(slot: int) -> float32:
    return -ONE if slot == 2 else ONE


@inline_kernel
def _gather_embeddings(network: Network, embeddings: np.ndarray, rows: np.ndarray, b: int) -> None:
    """Copy one input's embeddings to lane b of the MLP input."""
    for slot in range(1 + network.item_slot_count):
        row = embeddings[rows[slot], VALUE]
        for f in range(EMBEDDING_SIZE):
            network.activations[slot * EMBEDDING_SIZE + f].elements[b] = (
                _get_slot_sign(slot) * row[f]
            )


@inline_kernel
def _compute_gmf_logit(
    network: Network, embeddings: np.ndarray, rows: np.ndarray, gmf_terms: np.ndarray
) -> float32:
    """Return the GMF term of one input's logit, summed in the same order on every CPU."""
    user, total = (
        embeddings[rows[0], VALUE, EMBEDDING_SIZE:],
        broadcast_row(gmf_terms, ZERO, ZERO, ZERO),
    )
    for slot in range(1, 1 + network.item_slot_count):
        item = embeddings[rows[slot], VALUE, EMBEDDING_SIZE:]
        weights = network.dense[get_gmf_weight_slice(network, slot - 1)]
        for f in range(len(user)):
            gmf_terms[f] = weights[f] * user[f] * item[f]
        for f in range(0, len(gmf_terms), LANES):
            total += _get_slot_sign(slot) * load_row(gmf_terms, f)
    return compute_dot(total, broadcast_row(gmf_terms, ONE, ONE, ONE))


@inline_kernel
def _add_product(
    accumulator: np.ndarray, scale: float32, left: np.ndarray, right: np.ndarray
) -> None:
    for f in range(len(accumulator)):
        accumulator[f] += scale * left[f] * right[f]


@inline_kernel
def _scatter_gradients(
    network: Network, unit_gradients: AlignedMatrix, weights: AdamStates, rows: np.ndarray, b: int
) -> None:
    """Add lane b's gradients to those of its embeddings and of the GMF output weights."""
    for slot in range(1 + network.item_slot_count):
        gradients = weights.embeddings[rows[slot], GRADIENT]
        for f in range(EMBEDDING_SIZE):
            gradients[f] += (
                _get_slot_sign(slot) * unit_gradients[slot * EMBEDDING_SIZE + f].elements[b]
            )
    user = weights.embeddings[rows[0]]
    for slot in range(1, 1 + network.item_slot_count):
        item = weights.embeddings[rows[slot]]
        score_gradient = (
            _get_slot_sign(slot) * unit_gradients[network.layers[-1].first_output].elements[b]
        )
        h = weights.dense[VALUE][get_gmf_weight_slice(network, slot - 1)]
        P, Q = user[VALUE, EMBEDDING_SIZE:], item[VALUE, EMBEDDING_SIZE:]
        _add_product(user[GRADIENT, EMBEDDING_SIZE:], score_gradient, h, Q)
        _add_product(item[GRADIENT, EMBEDDING_SIZE:], score_gradient, h, P)
        _add_product(
            weights.dense[GRADIENT][get_gmf_weight_slice(network, slot - 1)], score_gradient, P, Q
        )


@kernel
def _train_batches(
    network: Network,
    adam: Adam,
    weights: AdamStates,
    batch: Batch,
    graph: InteractionGraph,
    pair_users: np.ndarray,
    negatives: int,
    start_batch: int,
    stop_batch: int,
) -> None:
    score_gradients = batch.unit_gradients[network.layers[-1].first_output].elements
    batch_size, embeddings = len(batch.labels), weights.embeddings
    for batch_index in range(start_batch, stop_batch):
        _sample_batch(batch, graph, pair_users, negatives, batch_index)
        for tile_start in range(0, batch_size, TILE_SIZE):
            for b, rows in enumerate(batch.rows[tile_start : tile_start + TILE_SIZE]):
                for row in rows[: 1 + network.item_slot_count]:
                    apply_pending_steps(adam, embeddings, weights.step_counts, row, batch_index)
                _gather_embeddings(network, embeddings, rows, b)
            run_forward_pass(network, 0)
            for b, rows in enumerate(batch.rows[tile_start : tile_start + TILE_SIZE]):
                score = get_logit(network, b) + _compute_gmf_logit(
                    network, embeddings, rows, batch.gmf_terms
                )
                label = batch.labels[tile_start + b]
                sample_weight = float32(1 / batch_size) if label >= 0 else ZERO
                score_gradients[b] = (compute_sigmoid(score) - label) * sample_weight
            run_backward_pass(network, batch.unit_gradients, weights.dense[GRADIENT])
            for b, rows in enumerate(batch.rows[tile_start : tile_start + TILE_SIZE]):
                _scatter_gradients(network, batch.unit_gradients, weights, rows, b)
        apply_adam_steps(adam, weights.dense, batch_index, batch_index + 1)


class NCFParams(Settings):
    factors: FactorCount = Field(8, description="the width of the GMF branch")
    learning_rate: LearningRate = Field(0.001, description="the step size of Adam")
    epochs: IterationCount = Field(10, description="passes over the training pairs")
    batch_size: int = Field(
        256, ge=TILE_SIZE, le=65_536, multiple_of=TILE_SIZE, description="inputs in a mini-batch"
    )
    dense_adam: bool = Field(False, description="whether a step updates all embeddings")


class NCFMethod[N: NCFParams](StochasticMethod[N]):
    """Trains on one thread. An epoch is 1 + `negatives` inputs for each training pair."""

    schedule = "epochs"
    varies_with_threads = False
    item_slot_count: ClassVar[int]

    def __init__(self, params: N, train: Pairs, seed: int, threads: int = 1) -> None:
        super().__init__(params, train, seed)
        rng, shape = np.random.default_rng(seed), (self.item_slot_count, params.factors)
        row_count, width = sum(train.shape), EMBEDDING_SIZE + params.factors
        layers = build_layers(*shape)
        embeddings = np.zeros((row_count, 4, width), float32)
        embeddings[:, VALUE] = rng.normal(0, 0.01, (row_count, width))
        dense = np.zeros((4, layers[-1].end_weight), float32)
        for layer in layers:
            bound = np.sqrt(6 / (layer.width - 1 + layer.output_count))
            initial_weights = rng.uniform(-bound, bound, (layer.output_count, layer.width - 1))
            layer.get_weight_matrix(dense[VALUE])[:, :-1] = initial_weights
        self.weights = AdamStates(dense, embeddings, np.zeros(row_count, int64))
        self.adam = create_adam(params.learning_rate, params.dense_adam)
        self.network = create_network(*shape, dense[VALUE])
        self.batch = Batch(
            rng_state=np.array([seed, 0], np.uint64),
            rows=np.zeros((params.batch_size, 3), np.uint32),
            labels=np.zeros(params.batch_size, float32),
            unit_gradients=create_network(*shape, dense[VALUE]).activations,
            gmf_terms=np.zeros(get_padded_width(params.factors), float32),
        )
        self._pair_users = train.users

    @property
    @abstractmethod
    def negatives(self) -> int:
        """The number of inputs with label 0 for each input with label 1."""

    def get_blocks_per_iteration(self) -> float:
        return len(self.train) * (1 + self.negatives) / self.params.batch_size

    def run_blocks(self, first: int, last: int, thread: int) -> None:
        _train_batches(
            self.network,
            self.adam,
            self.weights,
            self.batch,
            self.train.graph,
            self._pair_users,
            self.negatives,
            first,
            last,
        )

    def _export_weights(self) -> list[np.ndarray]:
        """Return copies of the user embeddings, the item embeddings and the dense weights."""
        # Pending steps are applied to a copy, so that checkpoints do not affect later training.
        dense, embeddings, step_counts = (array.copy() for array in self.weights)
        apply_all_pending_steps(self.adam, embeddings, step_counts, self.completed_block_count)
        return [*np.split(embeddings[:, VALUE].copy(), [self.train.user_count]), dense[VALUE]]

    @classmethod
    def memory(cls, params: N, train: Pairs) -> float:
        embedding_bytes = 4 * (EMBEDDING_SIZE + params.factors) * sum(train.shape)
        return (
            12 * embedding_bytes
            + 8 * len(train)
            + get_bitmap_size_bytes(*train.shape, len(train))
            + 1.2e7
        )
