"""Full-catalog inference for NeuMF and NeuPR.

The first layer is linear in each input slot, so it is precomputed for every user and item. A
projection is that pre-activation followed by the GMF factors.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy import float32, uint64

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.aligned_matrix import LANES
from cofipoints.kernels.float_math import ZERO
from cofipoints.kernels.jit import inline_kernel
from cofipoints.kernels.simd import load_row, store_row
from cofipoints.models.ncf.network import (
    EMBEDDING_SIZE,
    HIDDEN_SIZES,
    TILE_SIZE,
    Layer,
    Network,
    apply_activation,
    build_layers,
    create_network,
    get_gmf_weight_slice,
    run_forward_pass,
)
from cofipoints.ranking.factors import make_cosine_ranker
from cofipoints.ranking.ranker import Ranker, Vectors, compute_cosines, require_finite


@inline_kernel
def compute_tile_logits(
    network: Network,
    user: np.ndarray,
    projections: np.ndarray,
    slot: int,
    start: int,
    other_item_index: int,
) -> None:
    """Compute the logits of the TILE_SIZE items from index `start`, placed in item slot `slot`.

    With two item slots, the other slot holds the item at `other_item_index`.
    """
    layer, other_slot = network.layers[0], network.item_slot_count - 1 - slot
    for f in range(HIDDEN_SIZES[0]):
        offset = user[f] + (
            projections[other_slot, f, other_item_index] if other_slot != slot else ZERO
        )
        values, projection = (
            network.activations[layer.first_output + f].elements,
            projections[slot, f],
        )
        for b in range(TILE_SIZE):
            values[b] = offset + projection[uint64(start + b)]
    apply_activation(network, layer)
    run_forward_pass(network, 1)
    logits = network.activations[network.layers[-1].first_output].elements
    weights = network.dense[get_gmf_weight_slice(network, slot)]
    other_weights = network.dense[get_gmf_weight_slice(network, other_slot)]
    for f in range(network.factors):
        factor, projection = user[HIDDEN_SIZES[0] + f], projections[slot, HIDDEN_SIZES[0] + f]
        other_term = (
            other_weights[f] * projections[other_slot, HIDDEN_SIZES[0] + f, other_item_index]
            if other_slot != slot
            else ZERO
        )
        for b in range(0, TILE_SIZE, LANES):
            products = factor * (weights[f] * load_row(projection, start + b) + other_term)
            store_row(logits, b, load_row(logits, b) + products)


@dataclass(eq=False)
class NetworkRanker(Ranker):
    """A trained network.

    Attributes:
        users: For each training user, the MLP embedding followed by the GMF factors.
        items: The same for each item.
        dense: The flat weights of all layers, at the offsets from `build_layers`.
    """

    users: np.ndarray
    items: np.ndarray
    dense: np.ndarray

    item_slot_count: ClassVar[int]

    def __post_init__(self) -> None:
        self.dense = np.array(self.dense, float32)
        require_finite(self.users, self.items, self.dense)

    @property
    def factors(self) -> int:
        """The width of the GMF branch."""
        return max(0, self.users.shape[-1] - EMBEDDING_SIZE)

    @property
    def _layers(self) -> tuple[Layer, ...]:
        return build_layers(self.item_slot_count, self.factors)

    def _create_network(self) -> Network:
        """Return the network with new activations, for use by one thread."""
        return create_network(self.item_slot_count, self.factors, self.dense)

    def _project_rows(self, rows: np.ndarray, slot: int) -> np.ndarray:
        """Return the float32 projections of `rows` for input slot `slot`; slot 0 is the user."""
        matrix = self._layers[0].get_weight_matrix(self.dense)
        weights = matrix[:, slot * EMBEDDING_SIZE : (slot + 1) * EMBEDDING_SIZE]
        hidden = rows[:, :EMBEDDING_SIZE] @ weights.T
        if slot == 0:
            hidden += matrix[:, -1]
        projections = np.hstack([hidden, rows[:, EMBEDDING_SIZE:]], dtype=float32)
        return -projections if slot == 2 else projections

    @cached_property
    def user_projections(self) -> np.ndarray:
        """The projection of each user."""
        return self._project_rows(self.users, 0)

    def project_items(self, order: np.ndarray) -> np.ndarray:
        """Return the projections of the items in `order`, indexed [slot, feature, position].

        The last axis is padded by TILE_SIZE.
        """
        projections = [
            self._project_rows(self.items, 1 + slot)[order].T
            for slot in range(self.item_slot_count)
        ]
        return np.ascontiguousarray(np.pad(projections, ((0, 0), (0, 0), (0, TILE_SIZE))))

    def fits(self, users: int, items: int) -> bool:
        width = EMBEDDING_SIZE + self.factors
        weight_count = self._layers[-1].end_weight
        shapes = self.users.shape, self.items.shape, self.dense.shape
        return shapes == ((users, width), (items, width), (weight_count,))

    def similarities(self, item: int) -> np.ndarray:
        return compute_cosines(self.items, item)

    def make_item_ranker(self) -> Ranker:
        return make_cosine_ranker(self.items)

    def vectors(self, train: Pairs) -> Vectors:
        """Return the GMF branch, with its output weights multiplied into the user vectors."""
        gmf_weights = self._layers[-1].get_weight_matrix(self.dense)[0, HIDDEN_SIZES[-1] : -1]
        scale = gmf_weights.reshape(self.item_slot_count, self.factors).sum(axis=0)
        return Vectors(
            self.users[:, EMBEDDING_SIZE:] * scale, self.items[:, EMBEDDING_SIZE:], is_exact=False
        )
